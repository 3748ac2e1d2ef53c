"""TLS for the servers of the tests."""

import subprocess
from pathlib import Path


def self_signed(certificate: Path, key: Path, address: str) -> None:
    """Writes a certificate for localhost and `address`, and its key."""
    names = ["-subj", "/CN=localhost", "-addext", f"subjectAltName=DNS:localhost,IP:{address}"]
    files = ["-keyout", str(key), "-out", str(certificate)]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *names, *files]
    subprocess.run(command, check=True, capture_output=True)
