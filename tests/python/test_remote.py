"""Tests the behavior and failure modes that are specific to `connect`."""

import signal
import ssl
import threading

import pytest
import trustme

import appsec_gym
from helpers import FaultInjectingProxy, ServerProcess, get_trajectory, list_actions, list_steps, step_to_dict


def test_url_prefix_selects_task(url, task):
    for address in (f"{url}/{task}/", f"{url.replace('http', 'ws')}/{task}/ws"):
        assert appsec_gym.connect(address).reset().observation["task_id"] == task


@pytest.mark.parametrize("address", ["127.0.0.1:1", "ftp://127.0.0.1:1", "http://me:secret@127.0.0.1:1", ""])
def test_invalid_url_is_rejected_and_not_quoted(address):
    with pytest.raises(appsec_gym.InvalidRequestError, match="must have the form") as raised:
        appsec_gym.connect(address)
    assert "secret" not in str(raised.value)


def test_episode_is_restored_after_server_restart():
    first, *remaining_actions = list_actions(get_trajectory("triage"))
    with ServerProcess() as server:
        env = appsec_gym.connect(server.url)
        steps = [env.reset(seed=1), env.step(first)]
    with pytest.raises(appsec_gym.ConnectionFailedError, match=str(server.port)):
        env.step(remaining_actions[0])
    with ServerProcess(port=server.port):
        steps += map(env.step, remaining_actions)
    assert [*map(step_to_dict, steps)] == list_steps(get_trajectory("triage"))


def test_transient_error_is_retried_and_persistent_error_counts_no_step(url):
    first, second, *_ = list_actions(get_trajectory("triage"))
    with FaultInjectingProxy(url, error_count=2) as proxy, appsec_gym.connect(proxy.url) as env:
        env.reset(seed=1)
        assert step_to_dict(env.step(first)) == list_steps(get_trajectory("triage"))[1]
        proxy.error_count = 3
        with pytest.raises(appsec_gym.EnvironmentFaultError, match="injected error"):
            env.step(second)
        assert step_to_dict(env.step(second)) == list_steps(get_trajectory("triage"))[2]


def test_late_response_is_not_matched_to_next_request(url):
    release = threading.Event()
    with (
        FaultInjectingProxy(url, before_finish=release.wait) as proxy,
        appsec_gym.connect(proxy.url, timeout=2) as env,
    ):
        env.reset(seed=1)
        with pytest.raises(appsec_gym.ConnectionFailedError, match="response timed out"):
            env.finish()
        release.set()
        assert (
            step_to_dict(env.step(list_actions(get_trajectory("triage"))[0]))
            == list_steps(get_trajectory("triage"))[1]
        )


def test_sigint_interrupts_pending_request(url):
    release = threading.Event()

    def raise_sigint():
        signal.raise_signal(signal.SIGINT)
        release.wait()

    with FaultInjectingProxy(url, before_finish=raise_sigint) as proxy:
        env = appsec_gym.connect(proxy.url)
        env.reset()
        with pytest.raises(KeyboardInterrupt):
            env.finish()
        release.set()


def test_full_server_raises_capacity_error_until_session_closes():
    with ServerProcess("--max-sessions", "1") as server:
        first, second = appsec_gym.connect(server.url), appsec_gym.connect(server.url)
        first.reset()
        with pytest.raises(appsec_gym.CapacityError):
            second.reset()
        first.close()
        assert not second.reset().done


def test_private_split_requires_token_only_for_explicit_seeds():
    with ServerProcess(APPSEC_GYM_EVAL_KEY="key", APPSEC_GYM_TOKEN="operator") as server:
        anonymous_env = appsec_gym.connect(server.url, split="test")
        assert not anonymous_env.reset().done
        with pytest.raises(appsec_gym.InvalidRequestError, match="APPSEC_GYM_TOKEN"):
            anonymous_env.reset(seed=1)
        assert anonymous_env.finish().done
        operator_env = appsec_gym.connect(server.url, split="test", token="operator")
        assert operator_env.reset(seed=1) == appsec_gym.make(eval_key="key").reset(seed=1, split="test")


# SSL_CERT_FILE selects the trusted certificate authorities only on Linux.
@pytest.mark.linux
def test_https_requires_trusted_certificate(url, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with (
        FaultInjectingProxy(url, ssl=context) as proxy,
        appsec_gym.connect(proxy.url.replace("http", "https")) as env,
    ):
        with pytest.raises(appsec_gym.ConnectionFailedError, match="certificate"):
            env.reset()
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        assert step_to_dict(env.reset(seed=1)) == list_steps(get_trajectory("triage"))[0]
