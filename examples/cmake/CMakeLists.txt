cmake_minimum_required(VERSION 3.19)
project(embed CXX)

find_package(stoker 0.1 REQUIRED)

add_executable(embed embed.cc)
target_link_libraries(embed PRIVATE stoker::runtime)
