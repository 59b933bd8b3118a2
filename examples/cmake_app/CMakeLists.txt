cmake_minimum_required(VERSION 3.18)
project(read_digit LANGUAGES C)

find_package(Threads REQUIRED)
find_package(Python3 REQUIRED)  # the one that aotc is installed in

# The model is compiled and exported as part of the build, and again whenever it changes.
set(model "${CMAKE_CURRENT_SOURCE_DIR}/../digits/digits.onnx")
set(exported "${CMAKE_CURRENT_BINARY_DIR}/digits")
add_custom_command(
  OUTPUT "${exported}/digits.h" "${exported}/libdigits.a"
  COMMAND Python3::Interpreter -m aotc compile "${model}" --shape image=1x1x16x16 -o digits.aotc
  COMMAND Python3::Interpreter -m aotc export digits.aotc --format lib -o "${exported}"
  DEPENDS "${model}"
  VERBATIM)

add_executable(read_digit main.c "${exported}/digits.h")
target_include_directories(read_digit PRIVATE "${exported}")
target_link_libraries(read_digit PRIVATE "${exported}/libdigits.a" Threads::Threads)
