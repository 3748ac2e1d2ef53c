file(GLOB files CONFIGURE_DEPENDS page/*)
list(APPEND files ${CMAKE_CURRENT_SOURCE_DIR}/../api/openapi.json)
add_custom_command(
  OUTPUT embedded.cc
  COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" -DOUTPUT=embedded.cc
          -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${files}
  VERBATIM)

caravan_library(service_web)
target_sources(caravan_service_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded.cc)
