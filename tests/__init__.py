import os

# Two workers already fill two cores, and BLAS threads would only fight them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
