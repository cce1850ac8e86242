"""What `serve` does to its own process saves memory, and leaves it trusting the system's authorities."""

import os
import ssl
import subprocess
import sys

import trustme

from proxy.sandbox import Sandbox, acme_config


async def test_a_replica_trusts_the_authorities_that_its_environment_names(start_replica, client, tmp_path):
    authority, serving = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    with Sandbox(tls=serving) as psp:
        proxy = start_replica({"psps": {"acme": acme_config(psp.url)}}, env={"SSL_CERT_FILE": str(ca)})
        assert (await client.pay(proxy.url("/acme/charges"), "a")).outcome == "Success"
        assert psp.ledger.charged == {"a": 1}


def test_the_systems_authorities_are_hidden_only_from_aiohttps_client():
    code = (
        "import os, proxy.cli.serve; proxy.cli.tuning.import_aiohttp_server();"
        "from aiohttp.connector import _SSL_CONTEXT_VERIFIED as unused;"
        "print(len(unused.get_ca_certs()), os.environ.get('SSL_CERT_FILE'))"
    )
    env = {name: value for name, value in os.environ.items() if name != "SSL_CERT_FILE"}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == "0 None\n"
