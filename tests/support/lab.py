"""Plans for `uroce lab`, and what comes of running them."""

import html.parser
import json
import shutil
from pathlib import Path

PLANS = Path(__file__).parents[2] / "config/lab"
SIGN_OFF = PLANS / "sign-off.toml"
REAL_TIME = PLANS / "real-time/plan.toml"
PASSED, FAILED, REFUSED, INCONCLUSIVE, CUT_SHORT = range(5)


class Results:
    """What a run with `--output results` has written into the sandbox's folder."""

    def __init__(self, sandbox):
        self.json = json.loads((sandbox.folder / "results.json").read_text())
        # Of two phases' tests with one name, the worse.
        tests = sorted((test for phase in self.json["phases"] for test in phase["tests"]),
                       key=lambda test: ["pass", "inconclusive", "fail"].index(test["verdict"]))
        self.tests = {test["name"]: test for test in tests}

    def __getitem__(self, name):
        return self.tests[name]

    def with_verdict(self, verdict):
        """The reason of each test that has it."""
        return {name: test["reason"] for name, test in self.tests.items()
                if test["verdict"] == verdict}

    def figure(self, test, name):
        return next(figure for figure in self[test]["figures"] if figure["name"] == name)

    def faults(self):
        return [fault for phase in self.json["phases"] for test in phase["tests"]
                for fault in test["faults"]]


class Page(html.parser.HTMLParser):
    """A report, as a parser that we did not write reads it. `tables` holds the cells' text."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.tables, self.headline, self.inside = [], "", None
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attrs)
        self.inside = tag
        if tag == "table":
            self.tables.append([])
        elif tag == "tr":
            self.tables[-1].append([])
        elif tag in ("th", "td"):
            self.tables[-1][-1].append("")

    def handle_endtag(self, tag):
        self.inside = None

    def handle_data(self, data):
        self.text += data
        if self.inside == "h1":
            self.headline += data
        elif self.inside in ("th", "td"):
            self.tables[-1][-1][-1] += data


def one_phase(*tests, ports=3, features='["pfc", "ecn"]', **tables):
    """A plan in virtual time. `ports` is their number, or each one's keys beside its name."""
    keys = [""] * ports if isinstance(ports, int) else ports
    listed = (f'{{ name = "{port_name(index)}"{own and ", " + own} }}'
              for index, own in enumerate(keys))
    return "\n".join([
        'rate = "100 Gb/s"',
        f"port = [{', '.join(listed)}]",
        *(f"{name} = {{ {own} }}" for name, own in tables.items()),
        f'[[phase]]\nname = "only"\nfeatures = {features}',
        f"test = [{', '.join(f'{{ {test} }}' for test in tests)}]\n"])


def run_plan(sandbox, plan, *flags, status=PASSED):
    """`plan` is a path, or the text of one."""
    if isinstance(plan, str):
        (sandbox.folder / "plan.toml").write_text(plan)
        plan = "plan.toml"
    sandbox.uroce("lab", "run", plan, "--output", "results", *flags, status=status, timeout=600)
    return Results(sandbox)


def edited(path, *replacements):
    text = path.read_text()
    for old, new in replacements:
        assert old in text, f"{path} does not have {old}"
        text = text.replace(old, new)
    return text


def sign_off(ports, *replacements):
    """The sign-off plan. `ports` has the keys of each port's table, beside its name."""
    text = edited(SIGN_OFF, *replacements)
    tables = "".join(f'[[port]]\nname = "{port_name(index)}"\n{keys}\n'
                     for index, keys in enumerate(ports))
    return text[:text.index("[[port]]")] + tables + text[text.index("[[phase]]"):]


def port_name(index):
    return chr(ord("a") + index) if index < 26 else f"p{index}"


def model_ports(count, keys, wrong):
    """A model's `port` key, with `keys` for each port whose index is in `wrong`."""
    return "port = [" + ", ".join(f"{{ {keys if index in wrong else ''} }}"
                                  for index in range(count)) + "]"


def real_time_with(*tests):
    """The real-time example, with other tests."""
    return REAL_TIME.read_text().partition("test = [")[0] + f"test = [{', '.join(tests)}]\n"


def start_switch(sandbox, *flags):
    """Puts the real-time example into the sandbox's folder, and starts its switch."""
    shutil.copytree(PLANS / "real-time", sandbox.folder, dirs_exist_ok=True,
                    copy_function=shutil.copyfile, ignore=shutil.ignore_patterns("*.cable"))
    switch = sandbox.spawn(sandbox.executable, "switch", "--config", "switch.toml", "--json",
                           *flags)
    switch.wait_until(lambda: "is ready" in switch.output, "the switch is ready")
    return switch
