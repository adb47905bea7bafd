"""The words that mark where a name starts or ends, for the scrubber and the attacks alike."""

import regex

WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")

# These are nobody's name. A title such as Lord or Judge may be.
HONORIFICS = "Mr|Mrs|Ms|Miss|Dr|Prof|Sir"
TITLES = (
    rf"(?:{HONORIFICS}|Mx|Messrs|Mme|Mlle|Professor|Dame|Lord|Lady|Rev|Judge|Justice|Nurse"
    r"|Officer|Constable|Sergeant|Inspector|Captain|Colonel)"
)
# These begin a sentence.
OPENERS = (
    r"(?:The|This|That|These|Those|There|He|She|It|They|We|His|Her|Its|Their|In|On|At|By|As|For|From|With|When"
    r"|While|After|Before|Between|During|Since|However|According|Following|Although|If|But|And)\b"
)
