project('sizetool', 'c', meson_version: '>=1.3')

python = import('python').find_installation(pure: false)

# `exclude_directories` takes no patterns.
bytecode_directories = run_command(
  python, '-c',
  'import glob, sys; print(*glob.glob("**/__pycache__", root_dir=sys.argv[1], recursive=True))',
  meson.project_source_root() / 'sizetool',
  check: true,
).stdout().split()
install_subdir('sizetool', install_dir: python.get_install_dir(), exclude_directories: bytecode_directories)

# Each source, with its include files. `cython --depfile` would also list Cython's own .pxd files, which pip
# deletes after an isolated build, so that an editable install would be out of date on its first import.
cython_sources = {
  'sizetool/binary/demangling/template_families.py': [],
  'sizetool/binary/dwarf/decoder.pyx': [
    'sizetool/binary/dwarf/decoder/address_ranges.pxi',
    'sizetool/binary/dwarf/decoder/cursor.pxi',
    'sizetool/binary/dwarf/decoder/die_walker.pxi',
    'sizetool/binary/dwarf/decoder/forms.pxi',
    'sizetool/binary/dwarf/decoder/line_table.pxi',
    'sizetool/binary/dwarf/decoder/memoryviews.pxi',
    'sizetool/binary/dwarf/decoder/name_parsing.pxi',
    'sizetool/binary/dwarf/decoder/origins.pxi',
    'sizetool/binary/dwarf/decoder/overlaps.pxi',
    'sizetool/binary/dwarf/decoder/tables.pxi',
    'sizetool/binary/dwarf/decoder/unit.pxi',
  ],
  'sizetool/binary/elf/crel.py': [],
  'sizetool/binary/elf/machine_code.py': [],
  'sizetool/binary/range_kernels.py': [],
}

fs = import('fs')
foreach source, include_files : cython_sources
  name = fs.stem(source)
  package_directory = fs.parent(source)
  # `python -m cython`, so that a rebuild does not depend on PATH.
  c_source = custom_target(
    input: source,
    output: name + '.c',
    depend_files: include_files,
    command: [
      python, '-m', 'cython',
      '--module-name', (package_directory / name).replace('/', '.'),
      '--output-file', '@OUTPUT@', '@INPUT@',
    ],
  )
  python.extension_module(
    name,
    c_source,
    c_args: '-fwrapv',  # offsets from a malformed file may overflow before they are validated
    override_options: ['optimization=2'],
    subdir: package_directory,
    install: true,
  )
endforeach
