"""JSON as Python writes it, with a pair of escapes for a character beyond U+FFFF."""

import json

from support.fleet import policy
from support.lone_controller import lone_controller  # noqa: F401
from support.outrider import run

ANY_PORT = "127.0.0.1:0"


def saying(text):
    route = {"name": "all", "direct_response": {"body": text}}
    return {"listeners": [{"name": "http", "address": ANY_PORT, "routes": [route]}]}


def test_a_file_a_policy_and_ctl_each_take_a_surrogate_pair(start_outrider, request, tmp_path):
    controller = request.getfixturevalue("lone_controller")
    proxy = start_outrider(*controller.enrolment, config=saying("file 😀"))
    controller.wait_for_sidecars(1)
    assert proxy.fetch().body.decode() == "file 😀"

    # On the way to a sidecar, protobuf escapes the invisible tags of this flag too.
    flag = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
    controller.apply(policy(saying(f"policy 😀 {flag}")))
    assert proxy.fetch().body.decode() == f"policy 😀 {flag}"

    (tmp_path / "layer.json").write_text(json.dumps(saying("ctl \\😀")), encoding="utf-16")
    proxy.ctl("apply", tmp_path / "layer.json")
    assert proxy.fetch().body.decode() == "ctl \\😀"


def test_half_of_a_pair_is_refused_by_name():
    result = run("check", "-", input=json.dumps(saying("\ud83d")))
    assert result.returncode == 2 and "half of a surrogate pair" in result.stderr
