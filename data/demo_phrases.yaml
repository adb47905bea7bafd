# The demo corpus's grammar. {name} is another rule here, or a value that demo.py invents.
note:
  - "{opening} {detail}"
  - "{opening} {closing}"
  - "{opening} {detail} {closing}"
  - "{detail} {opening}"
opening:
  - "{client} {came} on {date} about {problem}."
  - "On {date}, {client} reported {problem}."
  - "{client}, a {job} from {town}, {asked} {help}."
  - "{adviser} {met} {client} to discuss {problem}."
  - "{client} was referred by {company} after {event}."
  - "Since {event}, {client} has been {state}."
  - "The letter from {company} says that {client} owes {amount} pounds."
  - "{client} has lived in {town} for {count} years and is {state}."
  - "A {relation}, {contact}, rang because {client} is {state}."
  - "Following {event}, the {office} wrote to {client} about {document}."
  - "{client} lost work as a {job} and now faces {problem}."
  - "At the hearing in {town}, {client} described {event}."
  - "According to {contact}, the trouble began with {event}."
  - "Nobody at the {office} could find {document} for {client}."
  - "{client} shares a {home} with {contact} and {count} {pets}."
  - "The {office} refused {benefit} to {client} on {date}."
detail:
  - "The {office} {reply}."
  - "{contact}, a {relation}, {offer}."
  - "There is {fault} in the {room}, and the {office} {reply}."
  - "It took {count} weeks to obtain {document}."
  - "The {home} has had {fault} since {event}."
  - "A payment of {amount} pounds for {benefit} {fate}."
  - "{contact} of {company} {reply}."
  - "A {job} who lives nearby {offer}."
  - "The doctor noted {ailment} and advised {advice}."
  - "Because of {ailment}, {document} {fate}."
  - "The claim for {benefit} was signed by {contact}."
  - "Arrears stand at {amount} pounds, mostly from {event}."
closing:
  - "{adviser} will {action} {when}."
  - "We agreed to {action} {when}."
  - "Call {phone} {when}."
  - "Copies of {document} go to {email}."
  - "If nothing changes, {adviser} should {action}."
  - "The next step is to {action}."
  - "{contact} promised to {action} {when}."
came: [came in, telephoned, wrote to us, left a message, dropped by, called back, sent a long email]
asked: [asked for, needs, was offered, turned down, is waiting for, would welcome]
met: [met, visited, spoke with, rang, interviewed, sat down with, arranged a video call with]
problem: [an eviction notice, unpaid wages, a disputed gas bill, a noisy neighbour, a lost passport,
  a parking fine, rent arrears, a withheld deposit, an unfair dismissal, a custody hearing, a faulty car,
  a cancelled operation, a school exclusion, a stolen bank card, a boundary dispute, a contested will,
  mounting credit card debt, bullying at work, a refused visa, an insurance claim]
help: [legal aid, a food voucher, an interpreter, emergency housing, a repayment plan, a second opinion,
  help with the forms, a hardship grant, mediation, a reference, respite care, a travel pass]
event: [a fall at work, the flood last spring, a divorce, a kitchen fire, a burglary, the factory closure,
  a long stay in hospital, a road accident, the death of a parent, a rent increase, a failed business,
  the birth of twins, a spell in prison, a change of shifts, a row with the landlord, a storm]
state: [sleeping on a sofa, unable to work, behind with the rent, afraid to open the post, without heating,
  caring for an aunt, living on savings, too ill to travel, selling the furniture, much more hopeful,
  looking for night work, avoiding the telephone, borrowing from friends, studying part time]
job: [baker, welder, nurse, bus driver, cleaner, teacher, roofer, florist, bookkeeper, chef, courier, plumber,
  tailor, gardener, night porter, cashier, carpenter, midwife, librarian, mechanic, translator, painter]
relation: [neighbour, cousin, former partner, colleague, lodger, close friend, sister, brother, carer, niece]
office: [council, landlord, bank, employer, insurer, tribunal, school, tax office, clinic, letting agent,
  water company, pension fund, county court]
document: [the tenancy agreement, the last three payslips, a medical report, the birth certificate,
  the appeal form, the bank statements, a proof of address, the witness statement, the final invoice,
  the court order, the inspection report, a sick note]
home: [flat, cottage, caravan, bedsit, terraced house, houseboat, bungalow, farmhouse]
pets: [cats, dogs, rabbits, children, hens, students]
benefit: [housing support, sick pay, a disability allowance, child maintenance, a fuel grant, a widow's pension,
  redundancy pay, a tax refund, travel costs]
reply: [has not replied, denies any fault, wants more evidence, offered a small refund, blames a computer error,
  agreed to wait a month, threatened court action, apologised in writing, has lost the file,
  will send an inspector, disputes the dates]
offer: [offered a spare room, can act as a witness, lent some money, will drive to the hearing,
  saw what happened, brings meals twice a week, refuses to get involved, kept the receipts]
fault: [black mould, a broken window, a gas leak, rising damp, faulty wiring, a wasps' nest, a cracked ceiling]
room: [kitchen, bathroom, hallway, back bedroom, cellar, attic, living room]
fate: [never arrived, was sent to the wrong address, is still under review, came two months late,
  was returned unopened, has been put on hold]
ailment: [asthma, a bad back, migraines, insomnia, high blood pressure, a broken wrist, anxiety, diabetes,
  poor hearing, arthritis]
advice: [a month of rest, lighter duties, physiotherapy, a change of tablets, counselling, a scan, daily walks]
action: [draft an appeal, chase the refund, request the file, book a home visit, write to the ombudsman,
  check the figures, contact a solicitor, photograph the damage, apply for a grant, close the case,
  ask for an adjournment, prepare a budget]
when: [by Friday, next week, before the hearing, tomorrow morning, after the holidays, within ten days,
  as soon as possible, at the end of the month]
count: [two, three, four, five, six, seven, nine, twelve]
