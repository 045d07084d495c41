project('client', 'c')

libpq = dependency('libpq', version: '>= 18')
executable('client', 'installed.c', dependencies: libpq, install: true)
