from urllib.parse import urlsplit

from tests.docs_pages import run_page


def test_the_page_on_clients_runs(start_broker, tmp_path):
    run_page("clients.md", tmp_path, port=urlsplit(start_broker().url).port)
