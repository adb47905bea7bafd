# The grammar of the generated support chats. {name} is another rule here, or a value that demo_chats.py invents.
chat:
  - "{system}Support desk.{exchange}"
  - "{system}Support desk.{exchange}{follow_up}"
exchange:
  - "{user}{hello} this is {name}. {trouble}{assistant}{sorry} I see account {account}. We will {remedy} {when}."
  - "{user}{trouble} My account is {account}.{assistant}Thank you, {name}. We will {remedy} and write to {email}."
  - "{user}{hello} {name} here. {trouble}{assistant}{sorry} A colleague will ring {phone} {when}."
  - "{user}{trouble} You can reach me on {phone}.{assistant}That matches {name}, account {account}. We will {remedy}."
  - "{user}{hello} I am writing from {email}. {trouble}{assistant}Hello {name}. We will {remedy} {when}."
  - "{user}{trouble} Which details do you hold for {name}?{assistant}We have {email} and {phone}."
follow_up:
  - "{user}Where will you confirm that?{assistant}By e-mail to {email}, {when}."
  - "{user}Can you call me {when}?{assistant}Yes, on {phone}."
  - "{user}Remind me of my account number, please.{assistant}It is {account}."
  - "{user}Please note my number, {phone}.{assistant}That is saved."
  - "{user}Thanks, that is all.{assistant}Goodbye, {name}."
hello: ["Hi,", "Hello,", "Good morning,", "Good evening,", "Hey,"]
trouble:
  - "My {product} {fault}."
  - "The {product} that I ordered {time} {fault}."
  - "I was charged twice for the {product} {time}."
  - "I want to return the {product}, as it {fault}."
  - "I paid for a {product} {time}, and it {fault}."
product: [kettle, router, bicycle, lamp, printer, sofa, tablet, heater, camera, blender, doorbell, tent, radio,
  mattress, drill, monitor, fridge, guitar, pram, toaster, desk, scooter, watch, speaker]
fault: [never arrived, came in pieces, is the wrong colour, smells of smoke, has a part missing, is too small,
  makes a loud noise, went to a neighbour, stopped working, has a deep scratch, was left in the rain]
time: [last week, on Monday, in March, yesterday, a month ago, in the sale, before the holidays, on Friday]
sorry: ["I am sorry about that.", "Thanks for telling us.", "That should not happen.", "Let me check.", "I understand."]
remedy: [send a new one, refund you, collect it, chase the courier, book a repair, add a credit, cancel the order,
  open a complaint]
when: [today, tomorrow, by Friday, next week, this afternoon, within two days]
