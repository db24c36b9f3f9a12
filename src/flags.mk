# Flags that the extension and the unit tests share, so that the tests exercise the code that ships.

# Contracting a*b+c into one rounding would make reduce() and the distances depend on the CPU.
NN_CFLAGS = -std=gnu11 -ffp-contract=off -fno-math-errno -pthread
# NN_ASSERT follows the server's Assert. PGXS sets includedir_server.
NN_CFLAGS += $(if $(includedir_server),$(shell \
	grep -qs '^.define USE_ASSERT_CHECKING' '$(includedir_server)/pg_config.h' && echo -DNN_USE_ASSERTS))
# The loops marked NN_VECTORIZED need -O3 to keep their sums in registers.
NN_CORE_CFLAGS = -O3
NN_LIBS = -pthread -lm -ldl
