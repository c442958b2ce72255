"""Words that error messages are made of. One of them alone tells nothing about a prompt that also contains it."""

_WORDS = """
a above accept accepted accepts access account additional after again against all allow allowed already also alternate
always an and another any api appear are argument arguments array as assistant at attachment attachments audio auth
authentication authorization authorized auto available bad balance base64 be because been before begin beginning being
below beta between billing blank block blocked blocks body bool boolean both budget but by bytes cache call called
calling calls can cannot capacity character characters chat check choice choices client code completion completions
configuration conflict connection consecutive contact contain contains content contents context conversation convert
correct corresponding could count credit credits current currently custom data declaration declarations decode default
defined definition denied deprecated description deserialize detail details developer dict dictionary did different
disabled do document documentation does down due duplicate during each effort either element elements empty enable
enabled encoding encrypted end endpoint ensure entity enum equal equals error errors exactly exceed exceeded exceeds
exception exist exists expected expecting expired extra fail failed failure false few fewer field fields file files
filter final first float follow followed following follows for forbidden format found from function functions gateway
generate generation get given got greater had has have header high history however http https id ids if illegal image
images immediately in include included incompatible incorrect increase index input inputs instead instructions
insufficient int integer internal into invalid is it item items its json key keys known large larger last later least
length less limit limited limits line list loc long longer low make malformed many match matching max maximum may media
medium message messages method mime min minimum minute mismatch missing mode model models more most msg multiple must
name named names need needs nested never new next no non none nor not null number object objects occurred of on once one
only option optional or order organization other our out output overloaded param parameter parameters params parse
parsing part parts pattern payload payment per permission permitted plan please policy position preceding present
previous process processing prompt properties property provide provided provider quota range rate reached read reason
reasoning received recognized reduce ref reference region rejected remove request requested requests require required
requires resource response responses result resulted results retry role roles root safety same schema schemas second
seconds see sequence server service set short should signature single size small smaller specified start state status
str stream streaming strict string strings such supplied support supported supports syntax system t temperature template
temporarily text than that the their there these they thinking this thought time timed timeout to token tokens too tool
tools top total true try turn turns type types unable unauthorized unavailable undefined unexpected union unique unknown
unprocessable unrecognized unsupported up upstream url usage use used user uses using valid validate validation value
values variant verify version violation wait was we were when where which while whitespace will window with within
without wrong you your
в должен должно запрос запроса значение или на не недопустимый некорректный неверный ошибка параметр поле превышен
сервера схема функции функция
"""

ERROR_VOCABULARY = frozenset(_WORDS.split())
