"""A target that a job trains adversarially."""


def test_an_adversary_trains_another_target_that_withstands_the_attack(bench):
    job = "attack=pgd", "attack.eps=26/255", "samples.evaluation=100", "controls=none"
    plain, robust = bench.run(*job), bench.run(*job, "model.adversary={eps:26/255}")
    assert robust["clean_accuracy"] > 0.7
    assert robust["attack_success_rate"] < plain["attack_success_rate"] - 0.1
    assert robust["settings"]["model.adversary.eps"] == "26/255"
