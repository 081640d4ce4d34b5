# The same program as build/app, for the examples that need a build without CMake.
ifeq ($(origin CXX),default)
CXX = clang++-19
endif
CXXFLAGS = -O2 -g -std=gnu++17 -ffunction-sections -fdata-sections -Iinclude
OBJECTS = src/main.o src/ops.o src/core.o

app: $(OBJECTS)
	$(CXX) -Wl,--gc-sections $^ -o $@

$(OBJECTS): $(wildcard include/shapes/*.h)

.PHONY: clean
clean:
	rm -f app $(OBJECTS)
