"""`psp-proxy inject`: alone, under Helm and Kustomize, and the pod that it makes."""

import json
import os
import shutil
import sys

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from proxy.kubernetes.documents import Document, written
from proxy.loader import load
from proxy.sandbox import acme_config
from tests.deploy.chart import CHART, ROOT, Failed, Objects, plain_env, render, run
from tests.deploy.injecting import CONFIG, KUSTOMIZE, OPTIONS, SHOP, TICKETING, inject
from tests.deploy.node import IMAGE_ENV, Node
from tests.support.replica import SECRET_KEY, fetch

STRIPE = "psps: {stripe: {profile: stripe}}\n"
LOOPBACK = "127.0.0.1,localhost"


@pytest.fixture
def config(tmp_path):
    def write(text, name="proxy.yaml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def flat(objects):
    objects[:] = [it for top in objects for it in top.get("items", [top])]
    return objects


def shop_with(pod=None, metadata=None, **container):
    deployment = yaml.safe_load(SHOP)
    deployment["metadata"] |= metadata or {}
    deployment["spec"]["template"]["spec"]["containers"][0] |= container
    deployment["spec"]["template"]["spec"] |= pod or {}
    return json.dumps(deployment)


def service(objects, kind="Deployment"):
    return plain_env(objects.container(kind, "psp-proxy"))["PSP_PROXY_SERVICE"]


def test_each_kind_gets_the_sidecar_first_its_config_and_time_to_stop():
    objects = flat(inject(TICKETING))
    for kind, grace in {"Deployment": 120, "StatefulSet": 60, "Job": 60, "CronJob": 60}.items():
        pod = objects.template(kind)["spec"]
        sidecar, *apps = pod["initContainers"] + pod["containers"]
        assert (sidecar["name"], sidecar["restartPolicy"]) == ("psp-proxy", "Always")
        assert {plain_env(it)["STRIPE_BASE_URL"] for it in apps} == {"http://127.0.0.1:18080/stripe"}
        assert pod["terminationGracePeriodSeconds"] == grace
        files = objects.one("ConfigMap", pod["volumes"][-1]["configMap"]["name"])["data"]
        assert files["config.yaml"] == CONFIG.read_text()
        assert service(objects, kind) == "tickets.$(PSP_PROXY_NAMESPACE)"


def test_everything_else_is_kept_as_it_was_written():
    objects = inject(TICKETING)
    assert TICKETING.partition("---")[0] in objects.text
    for line in ('build: "1e3"', "mode: '0o17'", "opens: 12:30", "Links: n", 'value: "y"', "Mode: 0440"):
        assert f"{line}\n" in objects.text
    assert "---\n# Source: ticketing/templates/api.yaml\napiVersion: apps/v1" in objects.text

    before, after = Objects(TICKETING).one("Deployment"), objects.one("Deployment")
    template = after["spec"]["template"]
    del template["metadata"]["labels"]["psp-proxy/injected"]
    del template["spec"]["initContainers"][0], template["spec"]["volumes"][-1]
    for pod in (before["spec"]["template"]["spec"], template["spec"]):
        for container in pod["initContainers"] + pod["containers"]:
            env = container["env"] or []
            container["env"] = [it for it in env if not it["name"].upper().endswith(("BASE_URL", "PROXY"))]
    assert after == before


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.text(" \n\t#:-'\"|>&*!%0189.exynoé\x85\u2028😀", max_size=12), st.sampled_from([None, *"'\"|>"]))
def test_any_text_in_any_style_survives(text, style):
    source = yaml.dump(
        {"kept": [text]}, Dumper=yaml.CSafeDumper, default_style=style, default_flow_style=None
    )
    tree = Document(source, 1).read() | {"added": text}
    assert yaml.load(written(tree), yaml.CSafeLoader) == {"kept": [text], "added": text}


@pytest.mark.parametrize(
    "text", [TICKETING, SHOP, shop_with(), TICKETING.replace("\n", "\r\n")], ids=range(4)
)
def test_a_second_run_changes_nothing(text):
    once = inject(text).text
    again = inject(once)
    assert (again.text, again.warnings) == (once, "")


def test_a_later_run_updates_the_sidecar_and_rolls_pods_only_for_what_cannot_reload(config):
    first = inject(SHOP)
    enforcing = inject(first.text, config=config(STRIPE))
    assert enforcing.one("ConfigMap")["data"]["config.yaml"] == STRIPE
    assert enforcing.one("Deployment") == first.one("Deployment")
    assert inject(first.text, config=config(STRIPE + "lease: 5s")).one("Deployment") != first.one(
        "Deployment"
    )
    assert inject(first.text, "--image", "other:2").container("Deployment", "psp-proxy")["image"] == "other:2"


def test_it_gives_what_the_chart_gives(shop):
    def essence(objects):
        pod = objects.template("Deployment")["spec"]
        [sidecar] = pod["initContainers"]
        sidecar["env"] = [it for it in sidecar["env"] if "CHECKSUM" not in it["name"]]
        files = objects.one("ConfigMap", pod["volumes"][0]["configMap"].pop("name"))["data"]
        merged = {key: value for text in files.values() for key, value in yaml.safe_load(text).items()}
        return (
            sidecar,
            pod["volumes"],
            pod["terminationGracePeriodSeconds"],
            pod["containers"][0]["env"],
            merged,
        )

    assert essence(inject(SHOP)) == essence(render(chart=shop))


def test_a_base_url_that_the_app_sets_is_replaced_in_its_place_with_a_warning():
    objects = inject(TICKETING)
    names = [it["name"] for it in objects.container("Deployment", "api")["env"]]
    assert names == ["STRIPE_BASE_URL", "CHARGES_URL", "NO_PROXY", "CONFIRM", "BRANCH", "no_proxy"]
    assert "Deployment/ticketing: STRIPE_BASE_URL of container api was set" in objects.warnings


@pytest.mark.parametrize(
    ("container", "expected"),
    [
        ({"env": [{"name": "no_proxy", "value": ".svc"}]}, f".svc,{LOOPBACK}"),
        ({"env": [{"name": "NO_PROXY", "value": "*"}]}, "*"),
        ({"env": [{"name": "NO_PROXY"}]}, LOOPBACK),
        ({"envFrom": [{"configMapRef": {"name": "a"}}]}, f"$(NO_PROXY),$(no_proxy),{LOOPBACK}"),
        (
            {"env": [{"name": "NO_PROXY", "valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}]},
            f"$(PSP_PROXY_APP_NO_PROXY),{LOOPBACK}",
        ),
    ],
)
def test_the_app_keeps_its_own_no_proxy_in_both_spellings(container, expected):
    env = plain_env(inject(shop_with(**container)).container("Deployment", "shop"))
    assert (env["NO_PROXY"], env["no_proxy"]) == (expected, expected)


def test_base_urls_follow_the_config_and_can_be_renamed(config):
    text = """
    listen: 7000
    drain: 100s
    psps:
      stripe: {profile: stripe}
      own-port: {profile: stripe, listen: 7001}
      tls: {profile: stripe, listen: 7002, listen_tls: {cert: /etc/psp-proxy-secret/both.pem}}
    """
    objects = inject(SHOP, "--base-url-env", "stripe=STRIPE_API_BASE", config=config(text))
    assert plain_env(objects.container("Deployment", "shop")).items() >= {
        ("STRIPE_API_BASE", "http://127.0.0.1:7000/stripe"),
        ("OWN_PORT_BASE_URL", "http://127.0.0.1:7001"),
        ("TLS_BASE_URL", "https://localhost:7002"),
    }
    pod = objects.template("Deployment")["spec"]
    assert pod["terminationGracePeriodSeconds"] == 30 + 100 + 5
    assert pod["volumes"][-1]["secret"] == {"secretName": "psp-proxy"}


def test_variables_come_from_the_secret_and_never_from_the_environment(config):
    text = (
        "webhook: {url: 'http://127.0.0.1:1', secret: ${HOOK}}\nadmin_token: ${TOKEN}\nlease: ${LEASE:-5s}\n"
    )
    names = ("HOOK", "TOKEN", "LEASE", "PSP_PROXY_REDIS_URL", "PSP_PROXY_KEY_SECRET_KEY", "PSP_PROXY_SERVICE")
    path = config(text + STRIPE)
    objects = inject(SHOP, config=path, env=dict.fromkeys(names, "hunter2"))
    assert objects.text == inject(SHOP, config=path).text
    env = {it["name"]: it.get("valueFrom") for it in objects.container("Deployment", "psp-proxy")["env"]}
    assert env["HOOK"] == {"secretKeyRef": {"name": "psp-proxy", "key": "HOOK"}}
    assert env["LEASE"] == {"secretKeyRef": {"name": "psp-proxy", "key": "LEASE", "optional": True}}


def test_the_starter_config_can_be_injected():
    files = inject(SHOP, config=ROOT / "config").one("ConfigMap")["data"]
    assert files["psp-proxy.yaml"] == (ROOT / "config/psp-proxy.yaml").read_text()


def test_a_profile_in_a_subfolder_keeps_its_path(config):
    config("upstream: ${ACME_URL}", "profiles/acme.yaml")
    objects = inject(SHOP, config=config("psps: {acme: {profile: ./profiles/acme.yaml}}"))
    [volume] = objects.template("Deployment")["spec"]["volumes"]
    files = {it["path"]: objects.one("ConfigMap")["data"][it["key"]] for it in volume["configMap"]["items"]}
    assert files["profiles/acme.yaml"] == "upstream: ${ACME_URL}"
    assert "ACME_URL" in [it["name"] for it in objects.container("Deployment", "psp-proxy")["env"]]


def test_only_and_a_sidecar_from_the_chart_leave_workloads_alone(shop):
    objects = flat(inject(TICKETING, "--only", "ticketing-import"))
    assert objects.text.count("restartPolicy: Always") == 1
    assert "Job/ticketing-import is the service tickets, which has no long-lived pod" in objects.warnings
    from_chart = render(chart=shop).text
    assert inject(from_chart).text == from_chart


def test_a_hooks_config_map_is_an_earlier_hook_in_its_namespace():
    hook = {"helm.sh/hook": "pre-install", "helm.sh/hook-weight": "-5"}
    made = inject(shop_with(metadata={"namespace": "eu", "annotations": hook})).one("ConfigMap")["metadata"]
    assert made["namespace"] == "eu"
    assert made["annotations"].items() >= (hook | {"helm.sh/hook-weight": "-6"}).items()


def test_the_sidecar_does_not_inherit_root():
    objects = inject(shop_with({"securityContext": {"runAsUser": 0}}))
    assert objects.container("Deployment", "psp-proxy")["securityContext"]["runAsUser"] == 65532


def test_apps_releases_and_namespaces_get_services_of_their_own_unless_the_config_names_one(shop, config):
    def named(objects, namespace, path=CONFIG):
        variable = service(objects).replace("$(PSP_PROXY_NAMESPACE)", namespace)
        return load(path, {"PSP_PROXY_SERVICE": variable}).service

    long = render(chart=shop, release="r" * 53)
    apps = [inject(TICKETING), render(chart=shop), long]
    assert len({named(it, "n" * 62 + last) for it in apps for last in "ab"}) == 6
    assert named(inject(SHOP), "eu") == "shop.eu"
    assert named(long, "eu", config(STRIPE + "service: till")) == "till"


BOMB = "kind: A\na0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
BAD_INPUT = {
    "no manifests on standard input": "# nothing\n",
    "not UTF-8": SHOP.encode("utf-16"),
    "line 17 of the input is not valid YAML": SHOP + "---\nkind: A\n\tb: 1\n",
    "must end in LF or CRLF": "kind: A\r---\rkind: B\r",
    "control character": "kind: \x01",
    "document at line 15: expected a Kubernetes object": SHOP + "---\nError: no such chart\n",
    "`items` must be a list of mappings": "{kind: List, items: [1]}",
    "nested more than": "[" * 200,
    "aliases expand": BOMB,
    "names no anchor": "kind: &a [*a]",
    "a Job has no `metadata.name`": "{apiVersion: batch/v1, kind: Job}",
    "Job/a: its pod template has no containers": "{apiVersion: batch/v1, kind: Job, metadata: {name: a}}",
    "Deployment/shop: `env` must be a list": shop_with(env={"A": "b"}),
    "container shop uses port 19090": shop_with(ports=[{"containerPort": 19090}]),
    "with `hostNetwork`": shop_with({"hostNetwork": True}),
    "must be a whole number": shop_with({"terminationGracePeriodSeconds": "2m"}),
}


@pytest.mark.parametrize("message", BAD_INPUT)
def test_bad_input_is_named(message):
    with pytest.raises(Failed, match=message):
        inject(BAD_INPUT[message])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("lease: soon", "proxy.yaml:2: lease"),
        ("leas: ${A}", "did you mean `lease`"),
        (f"secret_key: hunter2{SECRET_KEY}", "secret_key: a ConfigMap keeps no secrets"),
        ("admin_token: ${A:-hunter2-hunter2-hunter2}", "admin_token: a ConfigMap keeps no secrets"),
        ("redis: redis://:hunter2@127.0.0.1", "redis: a ConfigMap keeps no secrets"),
        ("redis: {tls: {ca: ca.pem}}", "add it to the Secret"),
        ("state_dir: /state", "a pod's disk is lost"),
        ("listen: 0.0.0.0:8080", "only the pod's own app"),
        ("listen: 19090\nadmin: 0.0.0.0:19090", "two of the proxy's listeners"),
        ("---\npsps: {stripe: {policy: nightly}}\nadmin_token: ${A}", "no such policy"),
        ("redis: null", "a pod needs `redis`"),
        ("---\npsps: {other: ${PSP}}", "psps.other: the pod's manifest depends on this"),
        ("listen: ${PORT}", "without a variable"),
        ("admin: 9090", "probes must reach it"),
    ],
)
def test_a_config_that_a_pod_cannot_use_is_refused(config, text, message):
    with pytest.raises(Failed, match=message) as refusal:
        inject(SHOP, config=config(STRIPE + text))
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--only=till", "no such workload"),
        ("--image=", "write an image"),
        ("--secret=My Secret", "the name of a Secret"),
        ("--base-url-env=stripe", "a PSP and a variable"),
        ("--base-url-env=strip=A", "strip, which is not a PSP"),
        ("--config=nowhere.yaml", "cannot be read"),
    ],
)
def test_a_bad_option_is_named(option, message):
    with pytest.raises(Failed, match=message):
        inject(SHOP, option)


def test_helm_runs_it_as_a_post_renderer(tmp_path):
    chart = tmp_path / "ticketing"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: ticketing, version: 1.0.0}")
    (chart / "templates/all.yaml").write_text(TICKETING)
    env = (
        os.environ | IMAGE_ENV | {"HELM_DATA_HOME": str(tmp_path), "HELM_PLUGINS": str(tmp_path / "plugins")}
    )
    run("helm", "plugin", "install", CHART / "examples/post-renderer", env=env)
    arguments = [f"--post-renderer-args={it}" for it in ("--config", CONFIG, *OPTIONS)]
    rendered = flat(Objects(run("helm", "template", chart, "--post-renderer=psp-proxy", *arguments, env=env)))
    direct = flat(inject(TICKETING))
    assert len(rendered) == len(direct)
    for kind in ("Deployment", "StatefulSet", "Job", "CronJob"):
        assert rendered.template(kind) == direct.template(kind)


def test_kustomize_runs_it_as_a_function_and_an_overlay_can_rename_the_result(tmp_path):
    shutil.copytree(KUSTOMIZE, tmp_path / "base")
    (tmp_path / "kustomization.yaml").write_text("{resources: [base], namePrefix: eu-, namespace: eu}")
    flags = ("--enable-alpha-plugins", "--enable-exec")
    built = Objects(run("kustomize", "build", *flags, tmp_path, env=os.environ | IMAGE_ENV))
    assert built.container("Deployment", "psp-proxy") == inject(SHOP).container("Deployment", "psp-proxy")
    [volume] = built.template("Deployment")["spec"]["volumes"]
    assert built.one("ConfigMap", volume["configMap"]["name"])["metadata"]["namespace"] == "eu"


def test_the_injected_pod_pays_once_and_leaves_no_heartbeat(tmp_path, config, sandbox, shared_redis):
    config(json.dumps(acme_config(sandbox.url)), "folder/acme.yaml")
    text = (
        f"psps: {{acme: {{profile: ./acme.yaml}}}}\nredis: {{prefix: {tmp_path.name}}}\nlease: ${{LEASE:-5s}}"
    )
    objects = inject(SHOP, config=config(text, "folder/proxy.yaml").parent)
    secrets = {"psp-proxy": {"redis-url": shared_redis.url, "secret-key": SECRET_KEY}}
    sandbox.faults.script("drop_after")
    with Node(tmp_path, objects, secrets) as node:
        proxy = node.container("Deployment", "psp-proxy").start().wait_started()
        url = node.container("Deployment", "shop").env["ACME_BASE_URL"]
        fetch(f"{url}/payments", json.dumps({"reference": "a", "amount": 5}).encode())
        assert 'psp_proxy_config_ok{service="shop.payments"} 1' in proxy.get("psp-admin", "/metrics")
        assert shared_redis.client.keys(f"*{tmp_path.name}*heartbeats*")
        assert list(tmp_path.glob("dev/shm/psp-proxy/clean/*"))
        proxy.process.terminate()
        assert proxy.process.wait(60) == 0
    assert sandbox.ledger.charged == {"a": 1}
    assert not shared_redis.client.keys(f"*{tmp_path.name}*heartbeats*")


def test_serve_imports_none_of_it():
    code = "import sys, proxy.app, proxy.cli.serve; print(*sys.modules)"
    assert not {"proxy.kubernetes", "proxy.cli.inject"} & set(run(sys.executable, "-c", code).split())
