"""Adds to a history what says where pods belong: rules between pods, levels, subgroups, and a gang's life."""

from tests.checker.dice import Dice, given

_RACKS = (("x", 1), ("x", 2), ("y", 1), ("y", 2))


class RuleGenerator(Dice):
    def __init__(self, seed):
        super().__init__(f"rules {seed}")
        # With all of them in every job, nothing would ever start.
        themes = self.pick("b", "b", "b", "b", "l", "l", "s", "g", "bl", "bg", "ls", "ls", "lg", "sg", "blsg")
        thickness = self.pick(0.5, 0.8) if len(themes) < 3 else 0.35
        self.between, self.levels, self.subgroups, self.life = (thickness * (t in themes) for t in "blsg")
        self.has_namespaces = self.between and self.chance(0.35)
        self.has_hyper_nodes = (self.levels or self.subgroups) and self.chance(0.5)
        self.adopts = self.life and self.chance(0.3)
        self.hyper_nodes = []

    def settings(self):
        labels = self.pick(["zone", "rack"], ["zone", "rack"], ["zone", "rack"], ["rack"], None)
        return given(topology_labels=labels, adopts=self.adopts or None)

    def node(self):
        return given(rack=self.pick(1, 1, 1, 1, 1, 2, 2, None))

    def setting_up(self, nodes):
        namespaces = [self.namespace(name) for name in ("default", "other") if self.has_namespaces]
        return [*namespaces, *(self.network(nodes) if self.has_hyper_nodes else ())]

    def events(self, job, node, pod):
        """Pairs of a weight and a maker."""
        place = {"zone": self.pick("x", "y"), **self.node()}
        return [
            (3, lambda: {"do": "relabel", "name": node, **place}),
            (2 + 6 * self.life, lambda: {"do": "drain_node", "name": node}),
            (4 * self.life, lambda: {"do": "restore_node", "name": node}),
            (10 * self.life, lambda: {"do": "succeed", "name": pod}),
            (3 + 10 * self.life, lambda: {"do": "delete_pod", "name": pod}),
            (4 * self.life, lambda: {"do": "rerun", "name": job}),
            (3 * self.has_namespaces, lambda: self.namespace(self.pick("default", "other"))),
            (4 * bool(self.hyper_nodes), self.rewire),
        ]

    def aftermath(self, event):
        """That a member was deleted after its success matters only once a fellow needs a retry."""
        if not self.life or event["do"] != "succeed":
            return []
        job, _, number = event["name"].rpartition("-")
        fellow = f"{job}-{1 if number == '0' else 0}"
        return [{"do": "delete_pod", "name": name} for name in (event["name"], fellow)]

    def namespace(self, name):
        return {"do": "namespace", "name": name, "team": self.pick("red", "blue")}

    def network(self, nodes):
        """A tree: a leaf for each rack, a spine for each zone, and perhaps a core."""
        by_label = self.chance(0.5)
        for zone, rack in _RACKS:
            names = [node["name"] for node in nodes if (node["zone"], node.get("rack")) == (zone, rack)]
            by_name = self.pick({"nodes": names}, {"pattern": f"^({'|'.join(names)})$"})
            if names:
                self.hyper_node(f"{zone}{rack}", 1, **{"rack": f"{zone}{rack}"} if by_label else by_name)
        for zone in sorted({node["zone"] for node in nodes}):
            self.hyper_node(zone, 2, below=[f"{zone}1", f"{zone}2"])
        if self.chance(0.3):
            self.hyper_node("core", 3, below=["x", "y"])
        return self.hyper_nodes

    def hyper_node(self, name, tier, **members):
        self.hyper_nodes.append({"do": "hyper_node", "name": name, "tier": tier, **members})

    def rewire(self):
        event = self.pick(*self.hyper_nodes)
        cycle = event | {"below": [*event.get("below", ()), event["name"][0]]}
        return self.pick(event, cycle, cycle, {"do": "delete_hyper_node", "name": event["name"]})

    def job(self, job):
        """What is in `each` goes to all of its pods."""
        job["each"] = {}
        if self.between:
            self.add_rules_between(job)
        if job.get("gang") == "volcano" and self.chance(1.3 * self.subgroups):
            self.add_subgroups(job)
        if self.chance(self.levels):
            self.add_levels(job)
        if self.life and "gang" in job:
            job |= given(collects=self.maybe(0.6), replaces=self.maybe(0.7, "at once", "when gone"))
            job |= given(bare=None if "template_levels" in job else self.maybe(0.15))
            if job["gang"] == "volcano":
                job |= given(adopted_after=self.maybe(0.7 if self.adopts else 0.1, 1, 1, 3, 14))
        if self.adopts:
            job.pop("min_resources", None)  # Berth would collect them for a group whose pods have gone
        if not job["each"]:
            del job["each"]

    def add_rules_between(self, job):
        job["each"] |= given(app=self.pick("a", "a", "b", None))
        job |= given(namespace=self.maybe(0.4 * self.has_namespaces, "other"))
        if not self.chance(self.between):
            return
        for _ in range(self.pick(1, 1, 1, 2)):
            target = self.pick(job["each"], job["each"], job["each"], self.pick(*job["pods"]))
            kind = self.pick("anti", "anti", "anti", "affinity", "affinity", "spread", "spread", "ports")
            rule = {"spread": self.spread, "ports": self.port}.get(kind, self.term)()
            if kind == "affinity" and self.chance(0.5):
                rule = {"over": rule["over"], "own": True}
            target.setdefault(kind, []).append(rule)
        if "gang" in job and self.chance(0.2):
            self.add_roles(job)
            for pod in job["pods"]:
                if pod["role"] == "worker":
                    pod["affinity"] = [{"over": self.pick("zone", "rack"), "own": True, "role": "chief"}]

    def selection(self):
        whom = self.pick({"own": True}, {"own": True}, {"app": "a"}, {"app": "a"}, {"app": "b"}, {}, {})
        return {"over": self.pick("host", "host", "rack", "zone"), **whom}

    def term(self):
        term = self.selection()
        if "own" not in term:
            term |= given(foreign=self.maybe(0.25))
        if self.has_namespaces:
            term |= given(namespaces=self.maybe(0.3, ["other"], ["default", "other"]))
            term |= given(team=self.maybe(0.5, "red", "blue", "any"))
        return term

    def spread(self):
        return self.selection() | given(
            skew=self.maybe(0.2, 2),
            domains=self.maybe(0.15, 2, 3),
            honours_taints=self.maybe(0.25),
            ignores_selector=self.maybe(0.15),
        )

    def port(self):
        address = self.maybe(0.3, "10.0.0.1", "10.0.0.2")
        return given(port=self.maybe(0.2, 81), udp=self.maybe(0.15), address=address)

    def add_roles(self, job):
        if "role" not in job["pods"][0]:
            for pod in job["pods"]:
                pod["role"] = "worker"
            self.pick(*job["pods"])["role"] = "chief"

    def add_parts(self, job):
        for at, pod in enumerate(job["pods"]):
            pod.setdefault("part", "pq"[at // 2 % 2] if self.chance(0.85) else self.pick("p", "q", "r"))

    def label(self):
        return "rakc" if self.chance(0.04) else self.pick("rack", "rack", "rack", "zone", "zone", "host")

    def tier(self):
        highest = self.pick({}, {"tier": 1}, {"tier": 2}, {"tier": 2}, {"tier": 3})
        if self.chance(0.25 if self.has_hyper_nodes else 0.03):
            highest = {"tier_name": self.pick("tier-1", "tier-1", "tier-2", "tier-2", "tier-9")}
        return highest | given(mode=self.pick(None, None, "hard", "hard", "soft"))

    def add_levels(self, job):
        kinds = ["required", "required", "parts", "template", "preferred"]
        for _ in range(self.pick(1, 1, 2)):
            match self.pick(*kinds, *["tier"] * 5 * (job.get("gang") == "volcano")):
                case "required":
                    kinds = kinds[2:]  # its pods name one level at most
                    self.pick(job["each"], job["each"], self.pick(*job["pods"]))["required"] = self.label()
                case "parts":
                    self.add_parts(job)
                    job["each"]["part_level"] = self.label()
                case "template":
                    self.add_roles(job)
                    roles = self.pick(["worker"], ["worker", "chief"])
                    job["template_levels"] = {role: self.label() for role in roles}
                case "preferred":
                    job["each"][self.pick("preferred", "kueue_preferred")] = self.label()
                case "tier":
                    job["network"] = self.tier()

    def add_subgroups(self, job):
        self.add_parts(job)
        job["minimum"] = self.pick(job["minimum"], self.random.randint(1, job["minimum"]))
        policies = [{"keyed": True}]
        if self.chance(0.35):
            self.add_roles(job)
            workers = given(role="worker", keyed=self.maybe(0.5))
            policies = self.pick([workers], [{"role": "chief"}, workers], [workers, {"keyed": True}])
        for policy in policies:
            size = None if policy.get("role") == "chief" else self.pick(2, 2, 2, 2, 3, None)
            least = self.pick(None, None, 1, 1, 2 if len(job["pods"]) > 3 and "keyed" in policy else 1)
            policy |= given(size=size, least=least, network=self.maybe(0.4, self.tier()))
        job["subgroups"] = policies
