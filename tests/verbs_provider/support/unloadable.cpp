// A library with data that can be registered, and that dlclose unmaps.
extern "C" {
alignas(4096) char page_of_data[4096] = {1};
}
