from support.examples import run_example


def test_a_tenant_is_deleted_and_the_others_are_imported(tmp_path):
    assert run_example("existing", cwd=tmp_path).stdout.splitlines() == [
        "Families: ['sales']",
        "acme, from 2: [Sale(customer='bob', cents=200), Sale(customer='ada', cents=300)]",
        "Tenants left: ['acme2', 'globex']",
        "Ada's orders at acme2: [1, 3]",
    ]
