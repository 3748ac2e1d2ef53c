caravan_library(service PUBLIC caravan_core PRIVATE nlohmann_json::nlohmann_json)
add_subdirectory(web)
add_subdirectory(api)
