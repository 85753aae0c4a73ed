"""CEL with the functions that Kubernetes adds for devices. Only the worker imports it.

A quantity or a version is a tagged list in one canonical form, so that `==` works on it.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_optional, ext_strings
from semver import Version

from app.dra.questions import Seen
from app.model.quantity import thousandths

_Tagged = list[str]
_VERSION, _QUANTITY = "<semver>", "<quantity>"  # no driver would begin a list of strings with these
_DOMAINS = re.compile(r"""(?:attributes|capacity)\s*\[\??\s*["']([^"']*)["']""")


def compile_selector(text: str) -> Callable[[Seen], bool | str]:
    """Raises ValueError if it is not understood. The function answers with the error if there is one."""
    try:
        program, domains = _environment().compile(text), _DOMAINS.findall(text)
    except RuntimeError as error:
        raise ValueError(_first_line(error)) from error

    def evaluate(device: Seen) -> bool | str:
        result = program.eval(data={"device": _as_cel(device, domains)})
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        return _first_line(result.value()) if result.type() == cel.Type.ERROR else "it does not give a bool"

    return evaluate


def _first_line(error: object) -> str:
    return re.sub(r"^[A-Z_]+: (ERROR: )?(<input>:)?", "", str(error).partition("\n")[0])[:200]


def _as_cel(device: Seen, domains: list[str]) -> dict[str, object]:
    def by_domain(values: Mapping[str, object]) -> dict[str, dict[str, object]]:
        nested: dict[str, dict[str, object]] = {domain: {} for domain in domains}
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            nested.setdefault(domain or device.driver, {})[name] = value
        return nested

    attributes = {name: _attribute(kind, value) for name, kind, value in device.attributes if kind}
    return {
        "driver": device.driver,
        "allowMultipleAllocations": device.is_shared,
        "attributes": by_domain(attributes),
        "capacity": by_domain({name: _tagged(milli) for name, milli in device.capacity}),
    }


def _attribute(kind: str, value: object) -> object:
    if isinstance(value, tuple):
        return [_attribute(kind.removesuffix("s"), each) for each in value]
    return [_VERSION, str(value).partition("+")[0]] if kind == "version" else value


def _includes(target: object, wanted: object) -> bool:
    """A single value is a list of one. To Python alone, `true` equals 1."""
    is_list = isinstance(target, list) and not (len(target) == 2 and target[0] in (_VERSION, _QUANTITY))
    members = target if isinstance(target, list) and is_list else [target]
    return any(each == wanted and isinstance(each, bool) == isinstance(wanted, bool) for each in members)


def _tagged(milli: int) -> _Tagged:
    return [_QUANTITY, str(milli)]


def _milli(value: _Tagged | int) -> int:
    if isinstance(value, int):
        return 1000 * value
    if value[0] != _QUANTITY:
        raise ValueError("it is not a quantity")
    return int(value[1])


def _quantity(text: str) -> _Tagged:
    return _tagged(thousandths(text))


def _semver(text: str, normalize: bool = False) -> _Tagged:
    text = re.sub(r"(^v?|(?<=\.))0*(?=\d)", "", text) if normalize else text
    return [_VERSION, str(Version.parse(text, optional_minor_and_patch=normalize).replace(build=None))]


def _compare(one: _Tagged, other: _Tagged) -> int:
    if one[0] == other[0] == _VERSION:
        return Version.parse(one[1]).compare(other[1])
    return (_milli(one) > _milli(other)) - (_milli(one) < _milli(other))


def _as_integer(value: _Tagged) -> int:
    if _milli(value) % 1000:
        raise ValueError("the quantity is not an integer")
    return _milli(value) // 1000


def _accepts(parse: Callable[..., object]) -> Callable[..., bool]:
    def test(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return test


def _functions() -> Iterator[Any]:
    kind = cel.Type
    text, flag, number, tagged = kind.STRING, kind.BOOL, kind.INT, kind.LIST
    one, two, sums = [[tagged]], [[tagged, tagged]], [[tagged, tagged], [tagged, number]]
    values = (text, flag, number, kind.UINT, kind.DOUBLE, kind.LIST)
    free: dict[str, tuple[Any, list[list[Any]], Callable[..., object]]] = {
        "quantity": (tagged, [[text]], _quantity),
        "isQuantity": (flag, [[text]], _accepts(_quantity)),
        "semver": (tagged, [[text], [text, flag]], _semver),
        "isSemver": (flag, [[text], [text, flag]], _accepts(_semver)),
        "sign": (number, one, lambda a: _compare(a, _tagged(0))),
        "sets.contains": (flag, two, lambda a, b: all(each in a for each in b)),
        "sets.intersects": (flag, two, lambda a, b: any(each in a for each in b)),
        "sets.equivalent": (flag, two, lambda a, b: all(each in a and each in b for each in [*a, *b])),
    }
    members: dict[str, tuple[Any, list[list[Any]], Callable[..., object]]] = {
        "includes": (flag, [[a, b] for a in values for b in values], _includes),
        "compareTo": (number, two, _compare),
        "isGreaterThan": (flag, two, lambda a, b: _compare(a, b) > 0),
        "isLessThan": (flag, two, lambda a, b: _compare(a, b) < 0),
        "add": (tagged, sums, lambda a, b: _tagged(_milli(a) + _milli(b))),
        "sub": (tagged, sums, lambda a, b: _tagged(_milli(a) - _milli(b))),
        "isInteger": (flag, one, _accepts(_as_integer)),
        "asInteger": (number, one, _as_integer),
        "asApproximateFloat": (kind.DOUBLE, one, lambda a: _milli(a) / 1000),
        "major": (number, one, lambda a: Version.parse(a[1]).major),
        "minor": (number, one, lambda a: Version.parse(a[1]).minor),
        "patch": (number, one, lambda a: Version.parse(a[1]).patch),
    }
    for name, (returns, signatures, work) in (free | members).items():
        overloads = [
            cel.Overload(
                f"{name}{at}", return_type=returns, parameters=each, is_member=name in members, impl=work
            )
            for at, each in enumerate(signatures)
        ]
        yield cel.FunctionDecl(name, overloads)


@cache
def _environment() -> Any:
    extensions = [ext_bindings.ExtBindings(), ext_optional.ExtOptional(), ext_strings.ExtStrings()]
    return cel.NewEnv(variables={"device": cel.Type.DYN}, functions=list(_functions()), extensions=extensions)
