import pytest

from tests.support.cmake_projects import build_with_cmake
from tests.support.commands import FIXTURES
from tests.support.scan_assertions import CXX, build_binary, scan_and_assert_sums

APP_SOURCES = {
    "lib/box.h": """
#pragma once
extern "C" int printf(const char*, ...);
extern volatile int sink;
inline __attribute__((always_inline)) void note(int value) {
  sink = value;
  sink = value * 7 + 1;
}
inline __attribute__((always_inline)) void twice(int value) { note(value); note(value + 2); }
namespace lib {
int seed();
template <class T> struct Box {
  virtual ~Box() {}
  virtual int weigh() const { return sizeof(T); }
};
template <class T> __attribute__((noinline)) int fill(T value) {
  static int first = seed();
  note(value);
  return first;
}
}
""",
    "lib/seed.cpp": """
#include "box.h"
volatile int sink;
int lib::seed() { twice(sink); return sink; }
""",
    "cli/main.cpp": """
#include "../lib/box.h"
using namespace lib;
void* volatile kept;
int table[1000] = {1};
int main(int argc, char**) {
  kept = new Box<int>, kept = new Box<char>, kept = new Box<long>;
  twice(argc);
  printf("%d is the answer that main alone prints\\n", table[argc]);
  return fill<int>(argc) + fill<char>(argc) + fill<long>(argc) + fill<short>(argc);
}
""",
}


@pytest.fixture(scope="session")
def app_binary(tmp_path_factory):
    return build_binary(
        tmp_path_factory.mktemp("app"), APP_SOURCES, CXX, "-O2", "-g", "-fuse-ld=lld", output="app"
    )


@pytest.fixture(scope="session")
def app_scan(app_binary):
    return scan_and_assert_sums(app_binary)


@pytest.fixture(scope="session")
def hot_build(tmp_path_factory):
    """The build directory of fixtures/hot: clang at -O2, with no debug info."""
    return build_with_cmake(FIXTURES / "hot", tmp_path_factory.mktemp("hot build"))
