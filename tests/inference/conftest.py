import numpy as np
import pytest
import scipy.sparse as sp


@pytest.fixture(params=[np.asarray, sp.csr_array], ids=["dense", "sparse"])
def form(request):
    return request.param
