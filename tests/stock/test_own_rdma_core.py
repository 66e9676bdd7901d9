"""A program keeps the libibverbs that it brings, however it loads it, and gets the links too."""

import sys

import pytest

from support.sandbox import Sandbox

# A libibverbs newer than any, with one device, and a private function that its drivers need.
VERBS = """
#include <infiniband/verbs.h>
static struct ibv_device device = {.name = "theirs"}, *devices[] = {&device, 0};
struct ibv_device** ibv_get_device_list(int* count) { *count = 1; return devices; }
void ibv_free_device_list(struct ibv_device** list) {}
int ibv_open_device_anew(void) { return 0; }
struct ibv_context* ibv_open_device(struct ibv_device* device) { return 0; }
"""
VERSIONS = """
IBVERBS_1.1 { global: ibv_get_device_list; ibv_free_device_list; ibv_open_device; };
IBVERBS_PRIVATE_123 { global: ibv_open_device_anew; };
"""
USER = """
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
int ibv_open_device_anew(void);
int main(void) {
#ifdef OPENED
    void* library = dlopen(OPENED, RTLD_NOW);
    __typeof__(ibv_get_device_list)* ibv_get_device_list = dlsym(library, "ibv_get_device_list");
    int (*ibv_open_device_anew)(void) = dlsym(library, "ibv_open_device_anew");
#endif
    int count;
    for (struct ibv_device** list = ibv_get_device_list(&count); *list; ++list) puts((*list)->name);
    fflush(stdout);
    return ibv_open_device_anew();
}
"""
RUNPATH = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/own"
RPATH = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/own"
LINKED = "own/libibverbs.so.1"


def compile_into(sandbox, output, source, *flags):
    sandbox.call("cc", "-o", output, "-x", "c", "-", "-x", "none", *flags, input=source)


@pytest.fixture(scope="module")
def theirs():
    with Sandbox() as sandbox:
        (sandbox.folder / "own").mkdir()
        (sandbox.folder / "versions").write_text(VERSIONS)
        compile_into(sandbox, LINKED, VERBS, "-shared", "-fPIC",
                     "-Wl,-soname,libibverbs.so.1,--version-script=versions")
        sandbox.uroce("env")
        yield sandbox


def assert_lists_both(sandbox, *command, env=None):
    listed = sandbox.uroce("run", "--link", "uroce0", "--", *command, env=env).stdout
    assert listed.split() == ["uroce0", "theirs"]


@pytest.mark.parametrize("way", [LINKED, '-DOPENED="libibverbs.so.1"', '-DOPENED="libibverbs.so"'])
@pytest.mark.parametrize("search", [RPATH, RUNPATH, "LD_LIBRARY_PATH"])
def test_a_program(theirs, way, search):
    by_variable = search == "LD_LIBRARY_PATH"
    compile_into(theirs, "user", USER, way, *([] if by_variable else [search]))
    assert_lists_both(theirs, "./user", env={search: "own"} if by_variable else None)


def test_a_program_that_opens_it_by_its_path(theirs):
    compile_into(theirs, "user", USER, f'-DOPENED="{LINKED}"')
    assert_lists_both(theirs, "./user")


@pytest.mark.parametrize("way", [LINKED, '-DOPENED="libibverbs.so.1"'])
@pytest.mark.parametrize("mode", ["RTLD_LOCAL", "RTLD_DEEPBIND"])
def test_a_plug_in(theirs, way, mode):
    compile_into(theirs, "plug-in.so", USER, "-shared", "-fPIC", way, RUNPATH)
    assert_lists_both(theirs, sys.executable, "-c",
                      f"import ctypes, os; ctypes.CDLL('./plug-in.so', os.{mode}).main()")


@pytest.mark.parametrize("flags", ["RTLD_NOW", "RTLD_NOW | RTLD_DEEPBIND"])
def test_other_libraries_are_still_sought_along_the_caller_s_runpath(theirs, flags):
    compile_into(theirs, "own/libother.so", "", "-shared")
    compile_into(theirs, "opener",
                 f'#include <dlfcn.h>\nint main() {{ return !dlopen("libother.so", {flags}); }}',
                 RUNPATH)
    theirs.uroce("run", "--", "./opener")


def test_a_program_that_was_built_with_address_sanitizer(theirs):
    compile_into(theirs, "user", USER, "-fsanitize=address", LINKED, RUNPATH)
    assert_lists_both(theirs, "./user", env={"ASAN_OPTIONS": "detect_leaks=0"})


def test_a_deeply_bound_library_keeps_what_its_own_dependencies_define(theirs):
    compile_into(theirs, "own/libshim.so", "int socket() { return 42; }", "-shared", "-fPIC",
                 "-Wl,-soname,libshim.so")
    compile_into(theirs, "deep.so", "int socket(); int ask() { return socket(); }", "-shared",
                 "-fPIC", "own/libshim.so", RUNPATH)
    script = "import ctypes, os; print(ctypes.CDLL('./deep.so', os.RTLD_DEEPBIND).ask())"
    assert theirs.uroce("run", "--", sys.executable, "-c", script).stdout == "42\n"
