"""JSON that orjson cannot read, or cannot write again, and the places where the API server takes it."""

import copy
import json

import orjson

from app.model.decoding import decode_whole

ODD = "what is odd goes here"

# The API server was seen to take these, as the end-to-end tests show.
ACCEPTED = {
    "half a surrogate pair": rb'"\ud83d"',
    "such a key": rb'{"\udc00": 1}',
    "bytes that are not UTF-8": b'{"f:\xff\xfe": {}}',
    "300 levels": b'{"f:a":' * 300 + b"{}" + b"}" * 300,
    "4,000 levels": b"[" * 4000 + b"]" * 4000,
}
UNDECODABLE = ACCEPTED | {"a number beyond any float": b"1e999", "5,000 digits": b"9" * 5000}
DEEP_FIELDS = b'{"f:a":' * 1100 + b"{}" + b"}" * 1100


def encoded(document, odd):
    return json.dumps(document).encode().replace(json.dumps(ODD).encode(), odd)


def with_parameters(obj):
    """For a ResourceClaim, a template or a DeviceClass."""
    obj = copy.deepcopy(obj)
    spec = obj["spec"].get("spec", obj["spec"])
    spec.get("devices", spec)["config"] = [
        {"opaque": {"driver": "gpu.nvidia.com", "parameters": {"odd": ODD}}}
    ]
    return obj


def with_managed_fields(obj):
    entry = {
        "manager": "odd",
        "operation": "Apply",
        "apiVersion": obj["apiVersion"],
        "fieldsType": "FieldsV1",
    }
    return obj | {"metadata": obj["metadata"] | {"managedFields": [entry | {"fieldsV1": ODD}]}}


def decoded(obj, odd=ACCEPTED["half a surrogate pair"]):
    """As it comes out of an informer."""
    return decode_whole(encoded(obj, odd))


def create(cluster, obj, odd, query=""):
    path = cluster.path(f"{obj['apiVersion']}/{obj['kind']}", obj["metadata"].get("namespace", "default"))
    return cluster.request("POST", path + query, orjson.Fragment(encoded(obj, odd)))
