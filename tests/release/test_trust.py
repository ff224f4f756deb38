import time

import pytest
from msgspec.structs import replace

from pinfold_compiler.release import apply_policy
from pinfold_compiler.signing import sign_bundle
from pinfold_runtime.core.bundle import Bundle, pack, unpack
from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.policy import Policy
from pinfold_runtime.core.statement import BundleRefused, Release, encode_statement
from pinfold_runtime.core.values import sha256
from pinfold_runtime.host.activation import NoBundle, active_stamp, load_active
from pinfold_runtime.host.deploying import deploy
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.status import host_status
from pinfold_runtime.host.trusting import change_trust, with_signer, without_signer
from tests.release.bundles import (
    DAY,
    KEY,
    SECOND,
    STRANGER,
    THIRD,
    journalled,
    set_trust,
    signature,
    signed,
    unsigned,
    with_signatures,
)

NEXT = unsigned(200)


def signed_content(policy):
    bundle = Bundle(policy, encode_statement(Release(sha256(policy), "acme", 200)))
    return with_signatures(bundle, signature(bundle))


def resigned(old, new):
    """A statement that KEY did sign, but that is not ours."""
    payload = NEXT.statement.replace(b'"serial"', b'"signed":"2026-01-01T00:00:00Z","serial"')
    return with_signatures(NEXT, KEY.sign(payload.replace(old, new)))


REFUSED = {
    "unsigned": (lambda: pack(NEXT), "is unsigned"),
    "altered": (
        lambda: with_signatures(replace(NEXT, policy=NEXT.policy + b" "), signature(NEXT)),
        "altered after signing",
    ),
    "altered to what cannot be parsed": (
        lambda: with_signatures(replace(NEXT, policy=b"[" * 10**6), signature(NEXT)),
        "altered after signing",
    ),
    "cut short": (lambda: signed(200)[:-30], "cut short"),
    "wrongly signed": (lambda: signed(200, keys=[STRANGER]), "not from a trusted signer"),
    "for another policy": (lambda: signed(200, name="other"), 'another policy: "other"'),
    "holding another policy": (
        lambda: signed_content(b'{"version":1,"name":"other"}'),
        'another policy: "other"',
    ),
    "older": (lambda: signed(99), "serial 99 is below 100"),
    "signed earlier": (lambda: signed(100, note="rival", age=60), "signed earlier"),
    "expired": (lambda: signed(200, age=2 * DAY, life=DAY), "expired at"),
    "of tomorrow": (lambda: signed(int(time.time()) + 4000), "serial .* in the future"),
    "signed tomorrow": (lambda: signed(200, age=-4000), "signing time is .* in the future"),
    "of another predicate type": (lambda: resigned(b"urn:pinfold", b"urn:other"), "predicateType"),
    "with an unknown claim": (lambda: resigned(b'"serial"', b'"only":1,"serial"'), "unknown field"),
    "with no signing time": (lambda: with_signatures(NEXT, KEY.sign(NEXT.statement)), "no signing"),
    "from a newer Pinfold": (
        lambda: signed_content(b'{"version":1,"name":"acme","limits":1}'),
        "cannot be read",
    ),
    "with a deep signature": (
        lambda: with_signatures(NEXT, b'{"x":' + b"[" * 200_000),
        "cannot be read",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_bundle_is_refused_with_the_reason_and_the_last_good_one_stays(host, case):
    make, reason = REFUSED[case]
    deploy(host, signed(100), "test")
    stamp = active_stamp(host)
    with pytest.raises(BundleRefused, match=reason) as refusal:
        deploy(host, make(), "test")
    assert refusal.value.help
    assert (load_active(host).serial, active_stamp(host)) == (100, stamp)
    status = host_status(host)
    assert (status.floor, status.last_error.message) == (100, refusal.value.message)
    assert journalled(host, "activation")[-1].reason == refusal.value.message


def test_activations_and_refusals_are_journalled_once(store, host):
    good, older = signed(100), signed(99)
    assert [deploy(host, good, "here").changed for _ in range(2)] == [True, False]
    for _ in range(2):
        with pytest.raises(BundleRefused):
            deploy(host, older, "there")
    activated, refused = journalled(host, "activation")
    assert (activated.decision, activated.bundle) == ("activated", load_active(host).digest)
    assert activated.detail["signers"] == [KEY.public.name]
    assert (refused.decision, refused.detail["source"]) == ("refused", "there")
    deploy(host, signed(101), "here")
    assert host_status(host).last_error is None


def test_replicas_share_the_bundle_and_floor_but_not_their_last_error(shared_store, host, tmp_path):
    replica = Host(tmp_path / "replica")
    deploy(host, signed(100), "test")
    with pytest.raises(BundleRefused, match="older"):
        deploy(replica, signed(99), "test")
    assert load_active(replica).serial == 100
    assert host_status(replica).last_error and not host_status(host).last_error


def test_the_signing_time_breaks_a_tie_and_renews(host):
    deploy(host, signed(100, life=DAY), "test")
    assert "expires at" in host_status(host).warnings[0]
    deploy(host, signed(100), "test")
    assert host_status(host).warnings == []
    deploy(host, signed(100, note="mended"), "test")
    assert load_active(host).policy.audiences["team"].description == "mended"


def test_past_its_expiry_a_stored_bundle_allows_nothing(host, monkeypatch):
    deploy(host, signed(100, life=DAY), "test")
    later = time.time() + DAY
    monkeypatch.setattr(time, "time", lambda: later)
    with pytest.raises(BundleRefused, match="no longer passes: the bundle expired"):
        load_active(host)
    assert not host_status(host).enforcing


def test_every_load_checks_the_stored_bundle_again(host):
    deployment, newer = Deployment(host), signed(200)
    deploy(host, signed(100), "test")
    old = deployment.read("policy", "seal")
    deploy(host, newer, "test")
    deployment.put("policy", old["policy"])
    with pytest.raises(BundleRefused, match="altered"):
        load_active(host)
    deployment.put("seal", old["seal"])
    with pytest.raises(BundleRefused, match="older"):
        load_active(host)
    assert deploy(host, newer, "test").changed
    assert load_active(host).serial == 200


def test_a_threshold_counts_distinct_trusted_signers_of_one_release(host):
    set_trust(host, KEY, SECOND, THIRD, threshold=2)
    other_serial = replace(NEXT, statement=NEXT.statement.replace(b":200", b":201"))
    for second in (signature(NEXT), signature(NEXT, STRANGER), signature(other_serial, SECOND)):
        with pytest.raises(BundleRefused, match="1 of the 2"):
            deploy(host, with_signatures(NEXT, signature(NEXT), second), "test")
    deployed = deploy(host, signed(200, keys=[STRANGER, KEY, THIRD]), "test")
    assert set(deployed.verified.signers) == {KEY.public.name, THIRD.public.name}


def test_under_a_threshold_one_signer_can_neither_renew_nor_win_a_tie(host):
    set_trust(host, KEY, SECOND, threshold=2)
    lapsed = signature(NEXT, SECOND, age=2 * DAY, life=DAY)
    with pytest.raises(BundleRefused, match="expired"):
        deploy(host, with_signatures(NEXT, lapsed, signature(NEXT)), "test")
    deploy(host, signed(200, note="current", keys=[KEY, SECOND], age=30), "test")
    with pytest.raises(BundleRefused, match="signed earlier"):
        deploy(
            host, with_signatures(NEXT, signature(NEXT, SECOND, age=60), signature(NEXT)), "test"
        )


def test_rotating_a_key_keeps_the_bundle_and_removing_its_signer_ends_it(store, host):
    deploy(host, signed(100, keys=[KEY, SECOND]), "test")
    change_trust(host, lambda old: with_signer(old, "acme", SECOND.public))
    change_trust(host, lambda old: without_signer(old, KEY.public.name))
    assert host_status(host).bundle.signers == (SECOND.public.name,)
    assert load_active(host).serial == 100
    stamp = active_stamp(host)
    change_trust(host, lambda old: without_signer(old, SECOND.public.name))
    assert active_stamp(host) != stamp
    with pytest.raises(BundleRefused, match="no longer passes"):
        load_active(host)
    assert journalled(host, "trust")[-1].detail["signers"] == []


def test_the_floor_outlasts_the_trust(host):
    deploy(host, signed(100), "test")
    change_trust(host, lambda old: without_signer(old, KEY.public.name))
    apply_policy(host, Policy(version=1, name="acme"))
    set_trust(host, KEY)
    with pytest.raises(BundleRefused, match="older"):
        deploy(host, signed(99), "test")


def test_a_host_follows_one_policy(host):
    with pytest.raises(PinfoldError, match='already trusted for policy "acme"'):
        change_trust(host, lambda old: with_signer(old, "other", SECOND.public))


def test_an_outside_signer_ends_apply_and_its_floor_but_not_the_limit_on_callers(store):
    host = Host()
    apply_policy(host, Policy(version=1, name="mine"))
    change_trust(host, lambda old: replace(old, callers=("team",)))
    apply_policy(host, Policy(version=1, name="acme"))
    assert (load_active(host).expires, load_active(host).callers) == (None, {"team"})
    change_trust(host, lambda old: with_signer(old, "acme", KEY.public))
    with pytest.raises(NoBundle):
        load_active(host)
    with pytest.raises(PinfoldError, match="`apply` is refused"):
        apply_policy(host, Policy(version=1, name="acme"))
    deploy(host, signed(5), "test")
    assert (load_active(host).serial, load_active(host).callers) == (5, {"team"})


def test_signing_again_replaces_ones_own_signature_and_drops_expired_ones():
    kept = signature(NEXT, SECOND)
    earlier = (signature(NEXT, age=60), kept, signature(NEXT, THIRD, age=2 * DAY, life=DAY))
    signatures = sign_bundle(replace(NEXT, signatures=earlier), KEY.sign, DAY).signatures
    assert len(signatures) == 2 and signatures[0] == kept and signatures[1] not in earlier


def test_signing_again_never_vouches_for_a_raised_serial_or_a_swapped_policy():
    old = unpack(signed(100))
    raised = replace(old, statement=old.statement.replace(b":100", b":999"))
    for forged in (
        raised,
        replace(old, policy=NEXT.policy),
        replace(NEXT, signatures=old.signatures),
    ):
        with pytest.raises(BundleRefused, match="disagree"):
            sign_bundle(forged, KEY.sign, DAY)
