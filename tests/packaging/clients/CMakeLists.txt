cmake_minimum_required(VERSION 3.14)
project(client C)

find_package(PostgreSQL 18 REQUIRED)
add_executable(client installed.c)
target_link_libraries(client PostgreSQL::PostgreSQL)
