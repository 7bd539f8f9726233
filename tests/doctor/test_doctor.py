import pytest

from watchdog.demo import story
from watchdog.demo.machine import write_program
from watchdog.demo.world import CHAT
from watchdog.plugins import load_config


def failures(done):
    return [line.removeprefix("FAIL  ") for line in done.stdout.splitlines() if line.startswith("FAIL")]


def test_a_good_set_up_passes_and_only_send_test_sends(world, daemons):
    story.set_up(world)
    done = daemons.command("doctor")
    assert (done.returncode, done.stderr, world.telegram.messages) == (0, "", [])
    assert "ok    gcp demo-project, train-7: phase upload (CPU-only)" in done.stdout
    assert daemons.command("doctor", "--send-test").returncode == 0
    assert [(message.chat, "A test" in message.text) for message in world.telegram.messages] == [(CHAT, True)]


def test_each_failure_has_its_fix_and_hides_no_later_step(world, daemons):
    world.network.add("lab", 0).machine.instead("exit 127")
    world.configure(
        state_dir=world.config_file,
        gcp=[world.gcp_table(project="wrong")],
        runpod=[world.runpod_table()],
        host=[{"name": "lab"}],
        telegram=world.telegram_table(chat_id=1),
    )
    done = daemons.command("doctor", RUNPOD_API_KEY="")
    fixes = [
        "Check state_dir",
        "Check project",
        "Set $RUNPOD_API_KEY",
        "Install the NVIDIA driver",
        "Check chat_id",
    ]
    assert [fix in line for fix, line in zip(fixes, failures(done), strict=True)] == [True] * 5
    assert done.returncode == 1


def test_from_init_to_a_first_alert(world, daemons):
    port = world.network.add("lab", 0).port
    assert daemons.command("init", f"host=127.0.0.1:{port}").returncode == 0
    text = world.config_file.read_text().replace("#chat_id", f'api_url = "{world.telegram.url}"\n#chat_id')
    world.config_file.write_text(text)
    (world.folder / "credentials").mkdir()
    (world.folder / "credentials/ssh_key").write_bytes(world.network.key_file.read_bytes())
    assert "chat_id is missing" in daemons.command("run").stderr
    assert "Send /start to @demo_watchdog_bot" in failures(daemons.command("doctor"))[0]
    world.telegram.say("/start", CHAT)
    assert f"write chat_id = {CHAT} for" in failures(daemons.command("doctor"))[0]
    world.config_file.write_text(text.replace("#chat_id = -1001234567890", f"chat_id = {CHAT}"))
    assert (daemons.command("doctor", "--send-test").returncode, len(world.telegram.messages)) == (0, 1)


@pytest.mark.parametrize(
    "lanes", [["gcp", "runpod", "slurm", "host"], ["gcp=p", "runpod=team", "slurm=ml@login", "host=a:2222"]]
)
def test_init_writes_a_config_that_loads_and_overwrites_none(world, daemons, lanes):
    assert daemons.command("init", *lanes).returncode == 0
    assert [table.section for table in load_config(world.config_file).lanes] == [
        "gcp",
        "runpod",
        "slurm",
        "host",
    ]
    before = world.config_file.read_text()
    assert (daemons.command("init", "gcp").returncode, world.config_file.read_text()) == (1, before)
    assert [daemons.command("init", name).returncode for name in ("azure", "telegram")] == [2, 2]


@pytest.mark.parametrize(
    ("script", "why"),
    [
        (None, "ssh is not installed"),
        ("echo No user exists for uid 4321 >&2; exit 255", "No user exists for uid 4321"),
    ],
)
def test_it_says_when_ssh_cannot_read_the_ssh_config(world, daemons, script, why):
    world.network.add("lab", 0)
    world.configure(host=[{"name": "lab"}])
    assert "asyncssh" not in daemons.command("doctor").stdout
    if script:
        write_program(world.folder / "bin/ssh", f"#!/bin/sh\n{script}\n")
    done = daemons.command("doctor", PATH=str(world.folder / "bin"))
    [note] = [line for line in done.stdout.splitlines() if line.startswith("note  ssh: ")]
    assert (done.returncode, why in note, "asyncssh reads the ssh config" in note) == (0, True, True)


def test_files_under_credentials_directory_are_found_beside_the_config(world, daemons):
    world.network.add("lab", 0)
    world.configure(ssh={"config_file": "$CREDENTIALS_DIRECTORY/ssh_config"}, host=[{"name": "lab"}])
    folder = world.folder / "credentials"
    done = daemons.command("doctor")
    assert (done.returncode, f"stands for {folder}/ssh_config, which is missing" in done.stdout) == (1, True)
    folder.mkdir()
    text = world.network.config_file.read_text()
    (folder / "ssh_config").write_text(
        text.replace(str(world.network.key_file), "${CREDENTIALS_DIRECTORY}/key")
    )
    (folder / "key").write_bytes(world.network.key_file.read_bytes())
    assert "1 idle" in daemons.command("scan").stdout
    assert "All is well" in daemons.command("doctor").stdout


def test_init_knows_the_other_clouds(world, daemons):
    assert daemons.command("init", "aws=us-east-1,eu-west-1", "lambda", "vast=team").returncode == 0
    aws, lambda_cloud, vast = load_config(world.config_file).lanes
    assert (aws.regions, lambda_cloud.title, vast.title) == (("us-east-1", "eu-west-1"), "lambda", "team")
