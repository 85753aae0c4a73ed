import subprocess
import sys

import pytest

from app.dra.selectors import accepts, flaw_in
from app.dra.slices import Capacity, read_slice
from app.lab.dra_objects import NVIDIA, attribute, nvidia_slice
from app.lab.objects import card_uuid

FIRST, SECOND = read_slice(nvidia_slice("n", 2)).devices
MEMORY, VERSION = f"device.capacity['{NVIDIA}'].memory", attribute("cudaComputeCapability")


@pytest.mark.parametrize(
    ("selector", "verdict"),
    [
        (f"{attribute('productName')}.lowerAscii().matches('^nvidia a')", True),
        (f"{attribute('pcieRoot', 'resource.kubernetes.io')} in ['pci0000:00']", True),
        (f"{MEMORY} == quantity('40960Mi')", True),
        (f"{MEMORY}.isGreaterThan(quantity('40G'))", True),
        (f"{MEMORY}.sub(1).isLessThan(quantity('39Gi'))", False),
        (f"{MEMORY}.add(quantity('1m')).isInteger()", False),
        (f"{VERSION}.compareTo(semver('v08.0', true)) == 0", True),
        (f"{VERSION}.isGreaterThan(semver('8.0.0-rc.1')) && {VERSION}.major() == 8", True),
        ("isSemver('8.0') || isQuantity('lots')", False),
        (f"sets.contains(['gpu', 'mig'], [{attribute('type')}])", True),
        (f"cel.bind(gpu, device.attributes['{NVIDIA}'], gpu.type == 'gpu')", True),
        (f"{attribute('?profile')}.orValue('') == ''", True),
        (f"has({attribute('any', 'other.io')})", False),
        ("device.allowMultipleAllocations", False),
        (f"{attribute('profile')} == '1g'", 'Key not found in map : "profile"'),
        (attribute("type"), "it does not give a bool"),
    ],
)
def test_a_selectors_verdict(selector, verdict):
    assert accepts([selector], FIRST) == verdict


@pytest.mark.parametrize(
    "reading",
    [
        attribute("uuid"),
        f"device.attributes['{NVIDIA}']['uuid']",
        f"device.attributes['{NVIDIA}']['uu' + 'id']",
        f"cel.bind(d, device, d.attributes['{NVIDIA}'].uuid)",
        f"device['attributes']['{NVIDIA}'].uuid",
    ],
)
def test_devices_that_differ_only_in_what_is_read_do_not_share_a_verdict(reading):
    selectors = [f"{reading} == '{card_uuid('n', 1)}'"]
    assert [accepts(selectors, device) for device in (FIRST, SECOND)] == [False, True]


def test_a_selector_that_does_not_accept_hides_a_later_ones_error():
    assert accepts(["false", f"{attribute('profile')} == ''"], FIRST) is False


def test_an_unknown_function_is_named():
    assert "undeclared reference to 'cidr'" in flaw_in(["true", "cidr('10.0.0.0/8').containsIP('10.0.0.1')"])


@pytest.mark.parametrize(
    ("capacity", "asked", "consumed"),
    [
        (Capacity(100), None, 100),
        (Capacity(100), 7, 7),
        (Capacity(100, default=20, least=10, step=5), None, 20),
        (Capacity(100, default=20, least=10, step=5), 1, 10),
        (Capacity(100, default=20, least=10, step=5), 11, 15),
        (Capacity(100, default=20, least=10, most=50, step=5), 51, None),
        (Capacity(100, default=20, choices=(20, 40)), 21, 40),
        (Capacity(100, default=20, choices=(20, 40)), 41, None),
    ],
)
def test_a_request_is_rounded_up_by_the_policy(capacity, asked, consumed):
    assert capacity.consumed_by(asked) == consumed


def test_the_server_does_not_load_cel_until_it_meets_a_selector():
    code = "import sys, app.web.application, app.cli.serving; sys.exit('cel_expr_python' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
