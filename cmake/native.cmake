# The same core for the build machine, with its tests, under sanitizers.
set(WEFT_SANITIZERS "address,undefined" CACHE STRING "Passed to -fsanitize")

find_package(GTest REQUIRED CONFIG PATHS ${WEFT_PREFIX} NO_DEFAULT_PATH)
include_directories(SYSTEM ${WEFT_PREFIX}/include)

add_compile_options(-O0 -gline-tables-only -fsanitize=${WEFT_SANITIZERS} -fno-sanitize-recover=all)
add_link_options(-pthread -fsanitize=${WEFT_SANITIZERS} -fuse-ld=lld)

foreach(layer IN LISTS WEFT_LAYERS)
  weft_add_layer(${layer} ${layer})
endforeach()
target_compile_options(kernels PRIVATE -O1)
target_sources(core PRIVATE src/core/parallel.cpp)
target_compile_definitions(core PRIVATE WEFT_THREADS)

file(GLOB test_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/cpp/*.cpp)
add_executable(weft_tests ${test_sources})
target_link_libraries(weft_tests PRIVATE ${WEFT_LAYERS} GTest::gtest_main)
# Lets a test make memory scarce; see tests/cpp/support.h.
target_link_options(weft_tests PRIVATE -Wl,--wrap=malloc -Wl,--wrap=_Znwm)

# ThreadSanitizer cannot share a program with AddressSanitizer, so the pool's tests are built again with what they need.
file(GLOB threaded_sources CONFIGURE_DEPENDS src/core/*.cpp src/kernels/gemm/gemm*.cpp src/kernels/elementwise/activation.cpp)
add_executable(weft_thread_tests tests/cpp/parallel_test.cpp ${threaded_sources})
target_compile_definitions(weft_thread_tests PRIVATE WEFT_THREADS)
target_compile_options(weft_thread_tests PRIVATE -fno-sanitize=all -fsanitize=thread)
target_link_options(weft_thread_tests PRIVATE -fno-sanitize=all -fsanitize=thread)
target_link_libraries(weft_thread_tests PRIVATE GTest::gtest_main)
