# Generates every message, service and action of the including package, with the dependencies that
# its package.xml names.
find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)

ament_package_xml()
foreach(dependency IN LISTS ${PROJECT_NAME}_BUILD_DEPENDS)
  find_package(${dependency} REQUIRED)
endforeach()

# Python needs only the C libraries, and those for C++ take more than half of the time.
if(WITHOUT_CPP)
  list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "_cpp:")
endif()

file(GLOB definitions RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
  msg/*.msg srv/*.srv action/*.action)
rosidl_generate_interfaces(${PROJECT_NAME} ${definitions}
  DEPENDENCIES ${${PROJECT_NAME}_BUILD_DEPENDS})
ament_export_dependencies(rosidl_default_runtime)
ament_package()

# CMake refuses an include folder that does not exist, and the ROS wheels name some from the
# machine that built them.
get_directory_property(imported IMPORTED_TARGETS)
foreach(target IN LISTS imported)
  get_property(folders TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES)
  foreach(folder IN LISTS folders)
    if(IS_ABSOLUTE "${folder}" AND NOT EXISTS "${folder}")
      list(REMOVE_ITEM folders "${folder}")
    endif()
  endforeach()
  set_property(TARGET ${target} PROPERTY INTERFACE_INCLUDE_DIRECTORIES ${folders})
endforeach()
