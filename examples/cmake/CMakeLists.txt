cmake_minimum_required(VERSION 3.13)
project(mandelbrot CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo)
endif()

option(PROFILING "Count calls and sample time with rgmon" OFF)
find_package(PkgConfig REQUIRED)
pkg_check_modules(RGMON REQUIRED IMPORTED_TARGET rgmon)
if(PROFILING)
  # Gives -pg and the runtime to every target below.
  link_libraries(PkgConfig::RGMON)
else()
  # The header works without the library: regions then do nothing.
  include_directories(${RGMON_INCLUDE_DIRS})
endif()

add_library(fractal SHARED fractal.cpp)
add_executable(mandelbrot main.cpp)
target_link_libraries(mandelbrot fractal)
