"""The view, with the means to make and end plans. Only the actions and the verbs get this."""

from functools import partial

from app.planner.first_domain import first_domain
from app.planner.plans.kept_domains import KeptDomains
from app.planner.plans.placeholders import Placeholders
from app.planner.plans.store import Plans
from app.planner.settings import Settings
from app.planner.view import View


class Context(View):
    plans: Plans

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.placeholders = Placeholders(self.ledger, self.retries)
        self.kept_domains = KeptDomains(self.ledger)
        self.plans = Plans(self)
        self.first_domain = partial(first_domain, self)
