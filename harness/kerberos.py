"""A throw-away Kerberos realm, on MIT's KDC."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.daemon import daemon, is_listening
from harness.postgres import HOST, environment_bin, free_port

REALM = "CARAVAN.TEST"

_CONFIG = """
[libdefaults]
  default_realm = {realm}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  rdns = false
  udp_preference_limit = 1
  clockskew = {skew}
[kdcdefaults]
  kdc_listen = {host}:{port}
  kdc_tcp_listen = {host}:{port}
[realms]
  {realm} = {{
    kdc = {host}:{port}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}
[logging]
  kdc = FILE:{folder}/kdc.log
"""


@dataclass(frozen=True)
class Realm:
    folder: Path

    @property
    def config(self) -> Path:
        return self.folder / "krb5.conf"

    @property
    def env(self) -> dict[str, str]:
        """What a client needs. Its ticket cache is empty."""
        return {"KRB5_CONFIG": str(self.config), "KRB5CCNAME": f"FILE:{self.folder}/no-tickets"}

    def keytab(self, *principals: str, life: str = "1 day") -> Path:
        """Adds principals whose tickets last for `life`, and returns a file with their keys."""
        path = self.folder / f"{principals[0].replace('/', '-')}.keytab"
        for principal in principals:
            self.run("kadmin.local", "addprinc", "-randkey", "-maxlife", life, principal)
            self.run("kadmin.local", "ktadd", "-k", str(path), principal)
        return path

    def logins(self, principal: str) -> int:
        """How many ticket-granting tickets the principal has been given."""
        lines = (self.folder / "kdc.log").read_text().splitlines()
        return sum("ISSUE" in line and f" {principal}@{REALM} for krbtgt" in line for line in lines)

    def run(self, program: str, *arguments: str) -> None:
        env = {**os.environ, **self.env, "KRB5_KDC_PROFILE": str(self.config)}
        subprocess.run([_program(program), *arguments], env=env, check=True, capture_output=True)


def _program(name: str) -> Path:
    usual = environment_bin() / name
    return usual if usual.exists() else environment_bin().parent / "sbin" / name


@contextmanager
def kerberos_realm(skew_seconds: int = 300) -> Iterator[Realm]:
    """A ticket is still accepted for `skew_seconds` after it has expired."""
    with tempfile.TemporaryDirectory(prefix="caravan-") as name:
        realm, port = Realm(Path(name)), free_port()
        realm.config.write_text(
            _CONFIG.format(realm=REALM, host=HOST, port=port, folder=name, skew=skew_seconds)
        )
        realm.run("kdb5_util", "create", "-s", "-P", "only-for-tests")
        with daemon(
            [_program("krb5kdc"), "-n"],
            realm.folder / "log",
            lambda: is_listening(port),
            {**realm.env, "KRB5_KDC_PROFILE": str(realm.config)},
        ):
            yield realm
