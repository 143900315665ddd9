"""config/router.schema.json, as a JSON Schema validator reads it."""

import json

import pytest
import yaml
from harness.router import ROOT, command
from jsonschema.validators import validator_for

SCHEMA = json.loads((ROOT / "config/router.schema.json").read_text())
VALIDATOR = validator_for(SCHEMA)(SCHEMA)
NATIVE_FILES = [ROOT / "config/router.yaml", *sorted(ROOT.glob("config/examples/*.yaml"))]
SOURCES = [
    [],
    *(["--argocd-resource", path] for path in sorted(ROOT.glob("tests/fixtures/operator/*.yaml"))),
    ["--nginx", ROOT / "tests/fixtures/nginx/runtime.conf"],
    *(["--config", path] for path in NATIVE_FILES),
]


def pytest_generate_tests(metafunc):
    if "values_file" in metafunc.fixturenames:
        folders = [ROOT / "tests/fixtures/values", *metafunc.config.getoption("--values-files")]
        found = [sorted(folder.glob("*.y*ml")) for folder in folders]
        assert all(found), f"one of {folders} has no values file"
        metafunc.parametrize("values_file", [path for paths in found for path in paths], ids=lambda path: path.name)


def complaints(text):
    return [error.message for error in VALIDATOR.iter_errors(yaml.safe_load(text))]


def test_the_schema_is_valid():
    VALIDATOR.check_schema(SCHEMA)


@pytest.mark.parametrize("path", NATIVE_FILES, ids=lambda path: path.name)
def test_it_accepts_the_shipped_files(path):
    assert complaints(path.read_text()) == []


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source[1].name if source else "built-in")
def test_it_accepts_the_output_of_config(source):
    printed = command("config", *source)
    assert printed.returncode == 0, printed.stderr
    assert complaints(printed.stdout) == []


def test_helm_values_become_a_valid_file_with_the_runtimes_routes(values_file):
    printed = command("config", "--values", values_file, "--argocd")
    assert printed.returncode == 0, printed.stderr
    assert complaints(printed.stdout) == []
    assert command("config", "--config", "-", stdin=printed.stdout).stdout == printed.stdout
    routes = {route["name"] for route in yaml.safe_load(printed.stdout)["routes"]}
    assert routes - {"workflows"} == {"app-proxy", "events", "argocd"}


@pytest.mark.parametrize(
    ("text", "misspelt", "meant"),
    [
        ("trustedProxy: []", "trustedProxy", "trustedProxies"),
        ("routes: [{name: a, prefix: /, upstream: 'http://a', stripprefix: true}]", "stripprefix", "stripPrefix"),
        ("routes: [{name: a, prefix: /, upstream: 'https://a', tls: {insecur: true}}]", "insecur", "insecure"),
        ("listen: [{address: ':80', redirectToHttp: 443}]", "redirectToHttp", "redirectToHttps"),
    ],
)
def test_it_rejects_a_misspelt_key_as_the_router_does(text, misspelt, meant):
    assert misspelt in " ".join(complaints(text))
    assert complaints(text.replace(misspelt, meant)) == []
    checked = command("check", "--config", "-", stdin=text)
    assert checked.returncode == 1
    assert meant in checked.stderr
