from urllib.parse import urlsplit

from tests.docs_pages import run_page


def test_the_page_on_topics_runs(broker, tmp_path):
    run_page("topics.md", tmp_path, port=urlsplit(broker.url).port)
