import pytest

from pinfold_runtime.core.statement import BundleRefused, Release
from pinfold_runtime.core.trust import (
    CLOCK_SKEW,
    Floor,
    Identity,
    Key,
    Verified,
    check_advances,
    check_current,
)


@pytest.mark.parametrize(("identity", "issuer"), [("", "https://i.example"), ("ci", "")])
def test_an_identity_that_would_match_anyone_cannot_be_trusted(identity, issuer):
    with pytest.raises(ValueError, match="empty"):
        Identity(identity=identity, issuer=issuer, trusted_root={})


def test_a_key_must_be_a_point_on_the_curve():
    with pytest.raises(ValueError):
        Key(der=b"\4" + b"\1" * 64)


def test_the_last_second_of_a_bundle_and_the_first():
    release = Release(policy="p", digest="", serial=CLOCK_SKEW, commit=None)
    verified = Verified(release, (), signed=0, expires=10)
    check_current(verified, now=9)
    check_advances(verified, Floor(), now=0)
    with pytest.raises(BundleRefused, match="expired"):
        check_current(verified, now=10)
    with pytest.raises(BundleRefused, match="future"):
        check_advances(verified, Floor(), now=-1)
