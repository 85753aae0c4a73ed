from app.ledger.ledger import Ledger
from app.ledger.usage import Usage
from app.placement.placer import Placer
from app.policy.batch.admission import Admission
from app.policy.batch.attempts import Attempts
from app.policy.batch.backfill import Backfill
from app.policy.batch.gangs import Gangs
from app.policy.batch.limits import Limits
from app.policy.batch.order import Order
from app.policy.batch.pledges import Grants, Pledges
from app.policy.batch.seating import Seating
from app.policy.batch.shares import Shares
from app.policy.settings import PolicySettings


class Parts:
    """The pieces that planning is made of, each built on those before it."""

    def __init__(self, ledger: Ledger, placer: Placer, settings: PolicySettings) -> None:
        self.ledger, self.placer, self.settings = ledger, placer, settings
        self.usage = usage = Usage(ledger)
        self.attempts = attempts = Attempts(ledger, settings)
        self.admission = Admission(ledger, usage, settings)
        self.shares = Shares(ledger, usage, self.admission, placer.verdicts)
        self.order = Order(ledger, usage, self.shares)
        self.limits = limits = Limits(ledger, usage, self.shares)
        self.backfill = backfill = Backfill(ledger, settings)
        self.seating = seating = Seating(ledger, usage, placer, limits, backfill, attempts)
        self.gangs = Gangs(ledger, placer, seating, attempts, settings)
        self.grants = Grants(ledger, attempts, settings)
        self.pledges = Pledges(
            ledger, placer, seating, limits, self.admission, backfill, attempts, self.grants
        )
