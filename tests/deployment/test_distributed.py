import concurrent.futures

from support import run_python


def test_two_ranks_give_the_one_process_results(tmp_path):
    def run_rank(rank):
        code = f"from deployment.two_ranks import main; main({rank}, '{tmp_path}/rendezvous'); print('done')"
        return run_python(code, GLOO_SOCKET_IFNAME="lo").splitlines()[-1]

    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_rank, range(2))) == ["done", "done"]


def test_rules_are_registered_whichever_is_imported_first():
    check = "; import sys; print('torch_paddle._integrations.dtensor' in sys.modules)"
    assert run_python("import torch.distributed.tensor, torch_paddle" + check) == "True"
    assert run_python("import torch_paddle" + check) == "False"
