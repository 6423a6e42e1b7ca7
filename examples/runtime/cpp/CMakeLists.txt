cmake_minimum_required(VERSION 3.10)
project(sum CXX)

find_package(ortrace-rt 1.1 REQUIRED)

add_executable(sum sum.cc)
target_link_libraries(sum PRIVATE ortrace::rt)

add_executable(sum-static sum.cc)
target_link_libraries(sum-static PRIVATE ortrace::rt_static)
