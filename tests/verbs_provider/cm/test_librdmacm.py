"""Gives librdmacm_test.cpp the two links that it needs."""

from support.sandbox import BUILD_DIR


def test_librdmacm(sandbox, cable):
    program = sandbox.start(BUILD_DIR / "bin/librdmacm_test", "--gtest_brief=1",
                            env={"UROCE": str(sandbox.executable)})
    assert "[  PASSED  ]" in program.finish()
