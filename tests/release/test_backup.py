import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from pinfold_runtime.core.errors import PinfoldError
from pinfold_runtime.core.statement import BundleRefused
from pinfold_runtime.host import sealing
from pinfold_runtime.host.activation import load_active
from pinfold_runtime.host.backup.create import create_backup
from pinfold_runtime.host.backup.restore import restore_backup
from pinfold_runtime.host.deploying import deploy
from pinfold_runtime.host.deployment import Deployment
from pinfold_runtime.host.home import Host
from pinfold_runtime.host.journal import Entry, Journal
from pinfold_runtime.host.quarantine import Quarantines
from pinfold_runtime.host.secrets import known_values, set_secret
from tests.release.bundles import SECOND, journalled, set_trust, signed


@pytest.fixture
def backup(host, tmp_path):
    deploy(host, signed(100), "test")
    create_backup(host, tmp_path / "backup", "sesame")
    return tmp_path / "backup"


def test_a_running_host_is_backed_up_and_restored_on_another_machine(pinfold, host, tmp_path):
    deploy(host, signed(100), "test")
    set_secret(host, "tracker", "hunter2hunter2")
    Quarantines(host).hold("docs")
    (host.folder("personal") / "big.bin").write_bytes(big := os.urandom(3 << 20))
    host.folder("personal", "empty")
    (host.folder("trash") / "link").symlink_to(pinfold.write("outside.txt", "not state"))
    (host.home / "approvals.db").touch()
    pinfold.env["PINFOLD_PASSPHRASE"] = "sesame"
    with closing(Journal(host)) as journal:  # open, so its records are in the write-ahead log
        journal.append([Entry(kind="decision", name=f"tool-{n}") for n in range(50)])
        pinfold("backup", "create", "state.backup")
    file = pinfold.cwd / "state.backup"
    assert file.stat().st_mode & 0o777 == 0o600 and b"state.db" not in file.read_bytes()
    shutil.rmtree(pinfold.state)
    new = Host(tmp_path / "new machine")
    pinfold.env["PINFOLD_HOME"] = str(new.home)
    pinfold("backup", "restore", "state.backup")
    status = pinfold.json("status")
    assert (status["floor"], status["holds"][0]["server"]) == (100, "docs")
    assert known_values(new) == ["hunter2hunter2"]
    assert (new.home / "secrets.key").stat().st_mode & 0o777 == 0o600
    assert (new.home / "personal" / "big.bin").read_bytes() == big
    assert (new.home / "personal" / "empty").is_dir()
    assert not (new.home / "trash" / "link").exists() and not (new.home / "approvals.db").exists()
    assert len(journalled(new, "decision")) == 50 and journalled(new, "restore")
    pinfold("journal", "verify")


def test_a_key_that_lives_elsewhere_is_in_the_backup(host, tmp_path, monkeypatch):
    monkeypatch.setenv("PINFOLD_KEY_FILE", str(tmp_path / "elsewhere.key"))
    set_secret(host, "tracker", "hunter2hunter2")
    create_backup(host, tmp_path / "backup", "sesame")
    sealing.key_path(host).unlink()
    monkeypatch.delenv("PINFOLD_KEY_FILE")
    restore_backup(new := Host(tmp_path / "new"), tmp_path / "backup", "sesame", replace=False)
    assert known_values(new) == ["hunter2hunter2"]


def test_restoring_brings_back_neither_an_older_policy_nor_a_removed_signer(host, backup):
    set_trust(host, SECOND)
    deploy(host, signed(200, keys=[SECOND]), "test")
    with pytest.raises(PinfoldError, match="holds state already"):
        restore_backup(host, backup, "sesame", replace=False)
    with pytest.raises(PinfoldError, match="is running"):
        restore_backup(host, backup, "sesame", replace=True)
    host.state.close()
    aside = restore_backup(Host(host.home), backup, "sesame", replace=True)
    assert load_active(Host(aside)).serial == 200
    restored = Host(host.home)
    assert Deployment(restored).trust().signers == (SECOND.public,)
    with pytest.raises(BundleRefused):
        load_active(restored)
    with pytest.raises(BundleRefused, match="older"):
        deploy(restored, signed(150, keys=[SECOND]), "test")


def test_a_damaged_database_is_replaced(pinfold, host, backup):
    host.state.close()
    (host.home / "state.db").write_bytes(b"garbage" * 1000)
    assert "restore" in pinfold("status", exits=1).stderr
    restore_backup(Host(host.home), backup, "sesame", replace=True)
    assert load_active(Host(host.home)).serial == 100


@pytest.mark.parametrize(
    ("damage", "passphrase", "reason"),
    [
        (lambda data: data, "wrong", "passphrase is wrong"),
        (lambda data: data[:-1], "sesame", "damaged"),
        (lambda data: data[:20], "sesame", "damaged"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "sesame", "damaged"),
        (lambda data: data.replace(b"backup 1", b"backup 2"), "sesame", "newer Pinfold"),
        (lambda data: b"", "sesame", "not a Pinfold backup"),
    ],
)
def test_a_bad_backup_changes_nothing(host, backup, damage, passphrase, reason):
    backup.write_bytes(damage(backup.read_bytes()))
    before = sorted(host.home.iterdir())
    with pytest.raises(PinfoldError, match=reason):
        restore_backup(host, backup, passphrase, replace=True)
    assert sorted(host.home.iterdir()) == before


def test_a_backup_needs_state_and_a_place_outside_it(host, tmp_path):
    cases = [
        (Host(tmp_path / "typo"), tmp_path / "backup", "no state"),
        (host, host.home / "backup", "inside the state"),
        (host, tmp_path / "missing" / "backup", "cannot back up .*: No such file or directory$"),
        (host, Path(), "not a plain file"),
    ]
    for source, target, reason in cases:
        with pytest.raises(PinfoldError, match=reason):
            create_backup(source, target, "sesame")


def test_on_postgresql_a_backup_holds_the_key_and_says_what_it_lacks(shared_store, host, pinfold):
    set_secret(host, "tracker", "hunter2hunter2")
    pinfold.env["PINFOLD_PASSPHRASE"] = "sesame"
    assert "pg_dump" in pinfold("backup", "create", "state.backup").stderr
    restore_backup(new := Host(pinfold.cwd / "new"), pinfold.cwd / "state.backup", "sesame", False)
    assert known_values(new) == ["hunter2hunter2"]


def test_a_backup_goes_where_a_link_points(host, tmp_path):
    (tmp_path / "link").symlink_to("on-another-disk")
    create_backup(host, tmp_path / "link", "sesame")
    assert (tmp_path / "on-another-disk").read_bytes().startswith(b"pinfold backup")


def test_a_damaged_database_is_named_and_the_last_backup_stays(host, tmp_path):
    (tmp_path / "backup").write_text("the last one")
    (host.home / "journal.db").write_text("not a database")
    with pytest.raises(PinfoldError, match=r"cannot copy .*journal\.db"):
        create_backup(host, tmp_path / "backup", "sesame")
    assert (tmp_path / "backup").read_text() == "the last one"
