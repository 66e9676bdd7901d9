# `./dev sanitize` and `./dev fuzz` build with this, in a folder of their own.
option(UROCE_SANITIZE "Build with clang's ASan and UBSan, and with libFuzzer's coverage" OFF)
if(UROCE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -g1")
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=address,undefined)
  add_compile_definitions(UROCE_SANITIZED)
endif()
