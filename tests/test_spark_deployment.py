"""The one jar in other Sparks, Javas and languages, and on executors that are not the driver."""

# ruff: noqa: F401, F811

import os
import shutil
import subprocess
from pathlib import Path

import pyspark
import pytest
from samples import contents
from spark_fixtures import QUICK_JVM, warehouse

from harness.maven import classpath
from harness.postgres import HOST
from harness.spark import connector_jar, java_8
from tools.spark_jar import OLDEST_SPARK
from tools.tarball import make_tarball

CALLERS = Path(__file__).with_name("spark_callers")
SETTINGS = ["spark.ui.enabled=false", f"spark.driver.host={HOST}", "spark.log.level=ERROR"]


@pytest.fixture
def numbers(warehouse):
    warehouse.create_numbers(100)
    warehouse.run(
        "ALTER TABLE t ADD price numeric(9,2) DEFAULT -1.5, ADD at timestamp DEFAULT now()"
    )
    yield warehouse
    assert contents(warehouse, "copied") == contents(warehouse, "(SELECT * FROM t WHERE id > 10)")
    assert warehouse.ids("counted") == [100]


def run(*command, cwd, **env):
    env = {**os.environ, "SPARK_LOCAL_IP": HOST, "SPARK_LOCAL_DIRS": str(cwd), **env}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stdout + result.stderr


def test_java_8_and_spark_3_5_with_one_task_slot(numbers, tmp_path):
    java = java_8()
    jars = os.pathsep.join([str(connector_jar()), classpath([OLDEST_SPARK]), "."])
    source = CALLERS / "JavaCaller.java"
    run(java.with_name("javac"), "-proc:none", "-cp", jars, "-d", ".", source, cwd=tmp_path)
    settings = [f"-D{setting}" for setting in [*SETTINGS, "spark.master=local[1]"]]
    options = [*QUICK_JVM.split(), *settings, "-cp", jars]
    run(java, *options, "JavaCaller", numbers.url, tmp_path, cwd=tmp_path)
    assert len(numbers.ids("streamed")) == 5


def test_scala_on_a_cluster_that_gets_the_program_as_an_archive(numbers, tmp_path):
    home = tmp_path / "home"  # A worker writes there.
    home.mkdir()
    shutil.copytree(Path(pyspark.__file__).with_name("bin"), home / "bin")
    (home / "jars").symlink_to(Path(pyspark.__file__).with_name("jars"))
    scalac = ["java", *QUICK_JVM.split(), "-cp", f"{home}/jars/*", "scala.tools.nsc.Main"]
    run(*scalac, "-usejavacp", "-d", "caller.jar", CALLERS / "ScalaCaller.scala", cwd=tmp_path)
    program, tarball = Path(shutil.which("caravan")), tmp_path / "caravan.tar.gz"
    make_tarball(program, tarball)

    path = [folder for folder in os.get_exec_path() if not (Path(folder) / "caravan").exists()]
    jvms = [f"spark.{who}.extraJavaOptions={QUICK_JVM}" for who in ("driver", "executor")]
    run(
        home / "bin" / "spark-submit",
        *("--master", "local-cluster[1,3,1024]", "--jars", connector_jar(), "--archives", tarball),
        *(word for setting in [*SETTINGS, *jvms] for word in ("--conf", setting)),
        *("--class", "ScalaCaller", "caller.jar", numbers.url),
        cwd=tmp_path,
        PATH=os.pathsep.join(path),
        SPARK_HOME=str(home),
        SPARK_SCALA_VERSION="2.13",
    )
