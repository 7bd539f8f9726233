import ssl

from watchdog.text import scrub
from watchdog.transport.kubeconfig_credentials import Credentials
from watchdog.transport.kubeconfig_files import Cluster, User


async def test_only_the_latest_tokens_stay_hidden_even_if_the_kubeconfig_is_read_anew(tmp_path):
    cluster = Cluster.model_validate({"server": "https://127.0.0.1:9", "folder": tmp_path})
    user = User.model_validate({"tokenFile": "token", "folder": tmp_path})
    tokens = [f"rotated-{hour:03}" for hour in range(50)]
    for token in tokens:
        (tmp_path / "token").write_text(token)
        await Credentials(cluster, user, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)).headers(renew=False)
    assert list(map(scrub, tokens)) == tokens[:-8] + ["[hidden]"] * 8
