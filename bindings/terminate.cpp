// Every destructor and every `noexcept` function may call std::terminate, and the library's own calls itself.
// WebKit's compiler inlines all small functions eight calls deep, whether they ever run or not. So each of those
// callers took it 80 ms, and the kernels waited seconds for their turn. The linker sends those calls here instead.
extern "C" [[noreturn]] void __wrap__ZSt9terminatev() noexcept { __builtin_trap(); }
