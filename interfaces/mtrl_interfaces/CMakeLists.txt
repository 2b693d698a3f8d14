cmake_minimum_required(VERSION 3.20)
project(mtrl_interfaces)
include(../generate.cmake)
