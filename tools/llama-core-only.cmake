# llama-cpp-python forces llama.cpp's tool library on, though the bindings never load it.
# A plain variable hides the forced cache entry, and the build then makes libllama alone.
set(LLAMA_BUILD_COMMON OFF)
