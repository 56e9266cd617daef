"""The cluster configs, against all that can be checked without an AWS account."""

import copy
import tomllib
from importlib.metadata import requires
from pathlib import Path

import botocore.session
import pytest
import yaml
from botocore.validate import ParamValidator
from packaging.requirements import Requirement

REPOSITORY = Path(__file__).parents[2]


def load(name):
    return yaml.safe_load((REPOSITORY / name).read_text())


@pytest.fixture(scope="module")
def aws():
    """cluster.yaml as `ray up` sees it, with Ray's defaults filled in."""
    from ray.autoscaler._private.util import prepare_config

    return prepare_config(load("cluster.yaml"))


@pytest.fixture(scope="module")
def run_instances():
    model = botocore.session.get_session().get_service_model("ec2")
    shape = model.operation_model("RunInstances").input_shape
    return lambda node: ParamValidator().validate({**node, "MinCount": 1, "MaxCount": 1}, shape)


def node_configs(config):
    return [kind["node_config"] for kind in config["available_node_types"].values()]


@pytest.mark.parametrize("name", ["cluster.yaml", "cluster/lab.yaml"])
def test_a_config_passes_rays_schema_and_mounts_files_that_exist(name):
    from jsonschema import ValidationError
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(load(name))
    validate_config(config)
    assert all((REPOSITORY / source).exists() for source in config["file_mounts"].values())
    with pytest.raises(ValidationError):
        validate_config({**config, "max_wrokers": 1})


def test_every_node_passes_botocores_validation(aws, run_instances):
    for node in node_configs(aws):
        assert run_instances(node).generate_report() == ""
        misspelt = copy.deepcopy(node)
        misspelt["BlockDeviceMappings"][0]["Ebs"]["VolumSize"] = 1
        assert run_instances(misspelt).has_errors()


def test_the_instance_types_exist(aws):
    model = botocore.session.get_session().get_service_model("ec2")
    known = model.shape_for("InstanceType").enum
    assert all(node["InstanceType"] in known for node in node_configs(aws))


def test_none_of_rays_unsafe_defaults_remains(aws):
    stack = load("cluster/aws-stack.yaml")["Resources"]
    profiles = {
        resource["Properties"]["InstanceProfileName"]
        for resource in stack.values()
        if resource["Type"] == "AWS::IAM::InstanceProfile"
    }
    for node in node_configs(aws):
        assert node["SecurityGroupIds"]
        assert "24.04" in node["ImageId"]
        assert node["IamInstanceProfile"]["Name"] in profiles
        assert node["MetadataOptions"]["HttpTokens"] == "required"
    assert aws["provider"]["cache_stopped_nodes"] is False
    commands = str([value for key, value in aws.items() if key.endswith("_commands")])
    assert "0.0.0.0" not in commands
    assert "ray-wheels" not in commands
    assert "MIMO_OUT=s3://" in commands


def test_only_the_head_runs_when_idle_and_only_spot_machines_take_cpu_tasks(aws):
    for name, kind in aws["available_node_types"].items():
        assert kind["min_workers"] == 0
        is_spot = "InstanceMarketOptions" in kind["node_config"]
        assert is_spot == (kind["resources"]["CPU"] > 0) == (name == "cpu")


def test_the_stack_puts_out_each_value_to_fill_in():
    words = (REPOSITORY / "cluster.yaml").read_text().upper().replace("-", "").split("FILLIN")
    blanks = [word for word in words[1:] if word[0].isalpha()]
    outputs = load("cluster/aws-stack.yaml")["Outputs"]
    assert len(blanks) == len(outputs)
    assert all(map(str.startswith, blanks, map(str.upper, outputs)))


def test_aws_nodes_get_the_files_that_the_rehearsed_nodes_get():
    assert load("cluster.yaml")["file_mounts"] == load("cluster/lab.yaml")["file_mounts"]


def test_nodes_get_a_compiler_and_our_python(aws):
    commands = " ".join(aws["setup_commands"])
    assert "build-essential" in commands.split()
    assert f"python install {(REPOSITORY / '.python-version').read_text().strip()}." in commands


def test_ray_accepts_each_of_our_lower_bounds():
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    ours = {each.name: each for each in map(Requirement, project["dependencies"])}
    shared = [
        theirs
        for theirs in map(Requirement, requires("ray"))
        for extra in ours["ray"].extras
        if theirs.name in ours
        and (
            not theirs.marker or theirs.marker.evaluate({"extra": extra, "python_version": "3.14"})
        )
    ]
    assert "pyarrow" in {each.name for each in shared}
    for theirs in shared:
        (lowest,) = (each.version for each in ours[theirs.name].specifier if each.operator == ">=")
        assert lowest in theirs.specifier, theirs
