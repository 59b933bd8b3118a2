cmake_minimum_required(VERSION 3.16)
project(aotc_runtime LANGUAGES C)

# The core needs no heap, files, threads or C library.
add_library(aotc
  src/base.c
  src/blocks.c
  src/bundle.c
  src/fixed_allocator.c
  src/flatbuffer.c
  src/hal.c
  src/session.c
  src/tensor.c
  src/verify.c
  src/vm.c
  src/drivers/cpu.c)
add_library(aotc::aotc ALIAS aotc)
target_compile_features(aotc PUBLIC c_std_11)
target_include_directories(aotc PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/include")

# Elsewhere, the application defines what src/platform.h declares.
if(UNIX)
  find_package(Threads REQUIRED)
  target_sources(aotc PRIVATE src/drivers/cpu_pool.c src/platforms/posix.c src/platforms/posix_features.c)
  target_link_libraries(aotc PRIVATE Threads::Threads)
endif()

install(TARGETS aotc)
install(FILES include/aotc.h TYPE INCLUDE)
