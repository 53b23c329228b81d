cmake_minimum_required(VERSION 3.16)
project(user C CXX)
set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)

find_package(gpucore 0.1 REQUIRED)

configure_file(user.c user.cpp COPYONLY)
add_executable(user_c user.c)
add_executable(user_cpp ${CMAKE_CURRENT_BINARY_DIR}/user.cpp)
target_link_libraries(user_c gpucore::gpucore)
target_link_libraries(user_cpp gpucore::gpucore)
