"""A pytest plugin that leaves out the tests that plant a project, which takes Git for Windows."""


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if "template_url" not in item.fixturenames]
